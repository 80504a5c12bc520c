"""From an imported function to a `Model`."""

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tvm
from tvm import relax, te

from tvm_acl.core.dtypes import DataType
from tvm_acl.core.errors import ValidationError, brief, require
from tvm_acl.core.graph import Graph, Node
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.models.rewrite.flow import Expr, Flow, dtype_of, is_static, name_of, rewrite, shape_of
from tvm_acl.models.rewrite.layer import Layers
from tvm_acl.models.rewrite.mapping import map_to_layers
from tvm_acl.models.rewrite.operators import QUANTIZED
from tvm_acl.ops.graph.fallback import Fallback
from tvm_acl.ops.graph.model import Model


class Imported(NamedTuple):
    module: tvm.IRModule
    outputs: list[str]
    """The names of the results of "main". Its parameters have their own."""
    quantization: Mapping[str, tuple[float, int]]
    """The scale and the zero point of the inputs and outputs that have them."""
    aliases: Mapping[str, str] = {}
    """Other names for inputs, each with the input's own."""


def model_of(imported: Imported, fast_math: bool) -> Model:
    module, layers = map_to_layers(imported.module, fast_math)
    module = rewrite(module, {"take": _take_within_bounds})
    passes = relax.transform
    module = tvm.transform.Sequential(
        [
            passes.DecomposeOpsForInference(),
            passes.LegalizeOps(skip_ops=["relax.reshape"]),
            passes.AnnotateTIROpPattern(),
            passes.FoldConstant(),
            passes.FuseOps(),
            passes.FuseTIR(),
            passes.DeadCodeElimination(),
        ]
    )(module)
    return Model(_Reader(module, layers, imported).graph())


def _take_within_bounds(_: Flow, call: Expr) -> Expr | None:
    """The indices may be a caller's input, and TVM's fast mode would read wherever they point."""
    if call.attrs.mode != "fast":
        return None
    return relax.op.take(*call.args, call.attrs.axis, mode="wrap")


class _Reader:
    """Follows "main". A reshape is no node: nodes see a tensor's elements in any shape."""

    def __init__(self, module: tvm.IRModule, layers: Layers, imported: Imported) -> None:
        self.module, self.layers, self.imported = module, layers, imported
        self.nodes: list[Node] = []
        self.weights: dict[str, np.ndarray] = {}
        self.names: dict[Expr, str] = {}
        self.values: dict[Expr, Expr] = {}
        self.results: dict[Expr, list[str]] = {}
        self.taken = {*(str(x.name) for x in module["main"].params), *imported.outputs}

    def graph(self) -> Graph:
        main = self.module["main"]
        inputs = {str(x.name): self._boundary(str(x.name), x) for x in main.params}
        self.names = {x: str(x.name) for x in main.params}
        for binding in (x for block in main.body.blocks for x in block.bindings):
            self._read(binding.var, binding.value)

        result = self._resolved(main.body.body)
        results = list(result.fields) if isinstance(result, relax.Tuple) else [main.body.body]
        require(len(results) == len(self.imported.outputs), "an output is not one tensor")
        outputs: dict[str, TensorInfo] = {}
        for name, expr in zip(self.imported.outputs, results, strict=True):
            info = self._boundary(name, expr)
            name = self._fresh(name) if name in inputs or name in outputs else name
            self._deliver(expr, name, {*inputs, *outputs})
            outputs[name] = info
        return Graph(
            tuple(self.nodes), inputs, outputs, self.weights, aliases=self.imported.aliases
        )

    def _read(self, variable: Expr, value: Expr) -> None:
        self.values[variable] = value
        name = name_of(value)
        if layer := self.layers.of(value):
            (self.names[variable],) = self._add(layer.op, {**layer.operands, **layer.constants})
        elif name == "call_tir" and isinstance(value.ty, relax.TensorType):
            (self.names[variable],) = self._add_fallback(value)
        elif name == "item":
            whole = self._resolved(value.tuple_value)
            if isinstance(whole, relax.Tuple):
                self.values[variable] = whole.fields[value.index]
            else:
                if whole not in self.results:
                    self.results[whole] = self._add_fallback(whole)
                self.names[variable] = self.results[whole][value.index]
        elif name == "reshape" and is_static(value.ty):
            self.values[variable] = value.args[0]
        elif isinstance(value, relax.If):
            raise ValidationError("unsupported operator If: control flow cannot be compiled")
        elif isinstance(value, relax.Call) and name != "call_tir":
            raise ValidationError(
                f"unsupported operator {name.rpartition('.')[2] or 'call'}: only arithmetic on "
                "shapes that are known beforehand can be compiled"
            )

    def _resolved(self, expr: Expr) -> Expr:
        while expr not in self.names and expr in self.values:
            expr = self.values[expr]
        return expr

    def _add(self, op: Any, operands: Mapping[str, Any]) -> list[str]:
        """Each operand is an array or an expression. Returns the names of the results."""
        node, inputs = f"{len(self.nodes)}.{op.name}", {}
        for key, info in op.inputs.items():
            operand = operands[key]
            if not isinstance(operand, np.ndarray):
                operand = self._resolved(operand)
                if operand in self.names:
                    inputs[key] = self.names[operand]
                    continue
                operand = operand.value.numpy()
            inputs[key] = self._fresh(f"{node}/{key}")
            flat = np.ascontiguousarray(operand).reshape(-1)
            self.weights[inputs[key]] = flat.view(info.dtype.numpy).reshape(info.shape)
        outputs = {key: self._fresh(f"{node}/{key}") for key in op.outputs}
        self.nodes.append(Node(node, op, inputs, outputs))
        return list(outputs.values())

    def _add_fallback(self, call: Expr) -> list[str]:
        callee, arguments = call.args[0], list(call.args[1].fields)
        words = re.sub(r"(?<=[a-z])\d+(?=_|$)", "", callee.name_hint.removeprefix("fused_"))
        label = words.replace("tir_", "")
        kinds = [*(x.ty for x in arguments), *getattr(call.ty, "fields", [call.ty])]
        require(
            all(map(is_static, kinds)),
            f"unsupported operator {label}: a tensor of it is empty, or has a size that depends "
            "on the data",
        )
        op = Fallback.of(label, self.module[callee], len(arguments))
        return self._add(op, dict(zip(op.inputs, arguments, strict=True)))

    def _deliver(self, expr: Expr, name: str, boundary: set[str]) -> None:
        """Have a node write `expr` to the output `name`."""
        source = self.names.get(self._resolved(expr))
        if source is None or source in boundary:
            data = te.placeholder((math.prod(shape_of(expr)),), dtype_of(expr))
            function = te.create_prim_func([data, te.compute(data.shape, lambda i: data[i])])
            op = Fallback.of("copy", function, 1)
            (source,) = self._add(op, dict.fromkeys(op.inputs, expr))

        def renamed(tensor: str) -> str:
            return name if tensor == source else tensor

        self.names = {key: renamed(tensor) for key, tensor in self.names.items()}
        for position, node in enumerate(self.nodes):
            inputs = {key: renamed(tensor) for key, tensor in node.inputs.items()}
            outputs = {key: renamed(tensor) for key, tensor in node.outputs.items()}
            self.nodes[position] = dataclasses.replace(node, inputs=inputs, outputs=outputs)

    def _boundary(self, name: str, expr: Expr) -> TensorInfo:
        """An input or an output, as the caller sees it."""
        require(is_static(expr.ty), f"{brief(name)} is not a tensor of a known, non-empty shape")
        shape, dtype = shape_of(expr) or (1,), dtype_of(expr)
        try:
            if dtype in QUANTIZED and name in self.imported.quantization:
                scale, zero_point = self.imported.quantization[name]
                return TensorInfo(shape, QUANTIZED[dtype], scale=scale, zero_point=zero_point)
            return TensorInfo(shape, DataType.U8 if dtype == "bool" else dtype)
        except ValidationError as error:
            raise ValidationError(f"tensor {brief(name)}: {error}") from None

    def _fresh(self, name: str) -> str:
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        return name
