"""TFLite files, through TVM's importer."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tflite
from tvm import relax
from tvm.relax import op as R
from tvm.relax.frontend.tflite import tflite_frontend as frontend

from tvm_acl.core.errors import ValidationError, require
from tvm_acl.models.readers.shapes import Declared, settle
from tvm_acl.models.rewrite.flow import Expr, Shape, is_static, shape_of
from tvm_acl.models.rewrite.network import Imported
from tvm_acl.models.rewrite.operators import BATCH_TO_SPACE, SPACE_TO_BATCH

_IDENTIFIER = slice(4, 8)
_MOVES = frozenset({
    "BATCH_TO_SPACE_ND", "DEPTH_TO_SPACE", "EXPAND_DIMS", "GATHER", "MIRROR_PAD", "PACK",
    "RESIZE_NEAREST_NEIGHBOR", "SLICE", "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V",
    "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "UNPACK", "PAD", "PADV2", "SHAPE",
})  # fmt: skip
"""They only move stored values, so they are right for quantized tensors of one scale."""


def read(_: Path, content: bytes, shapes: Mapping[str, Shape]) -> Imported:
    require(content[_IDENTIFIER] == b"TFL3", "not a TFLite model: it lacks the identifier TFL3")
    try:
        model = _Model(tflite.Model.GetRootAsModel(content, 0))
        _read_through(model)
    except (struct.error, ValueError, TypeError, LookupError, AttributeError):
        raise ValidationError("the file is cut short or damaged: it points past its end") from None

    graph = model.Subgraphs(0)
    inputs, outputs = (
        [(frontend.get_tensor_name(graph, index), graph.Tensors(index)) for index in indices]
        for indices in (_listed(graph, "Inputs"), _listed(graph, "Outputs"))
    )
    # The importer checks too, but a refusal from within it leaves a warning of TVM's on stderr.
    _Converter(model, graph, frontend.ExprTable(), None).check_unsupported_ops()
    declared = {name: _declared(tensor, name in shapes) for name, tensor in inputs}
    module = frontend.from_tflite(model, settle(declared, shapes), op_converter=_Converter)
    quantization = {name: x for name, tensor in inputs + outputs if (x := _quantization(tensor))}
    return Imported(module, [name for name, _ in outputs], quantization)


class _Model(tflite.Model):
    """With a distinct name for each tensor: TVM's importer takes tensors of one name for one."""

    def __init__(self, model: Any) -> None:
        self._tab, self._main = model._tab, _Graph(model.Subgraphs(0))

    def Subgraphs(self, number: int) -> Any:
        return self._main if number == 0 else super().Subgraphs(number)


class _Graph(tflite.SubGraph):
    def __init__(self, graph: Any) -> None:
        self._tab, self._tensors = graph._tab, {}
        taken: set[bytes] = set()
        ends = [*_listed(graph, "Inputs"), *_listed(graph, "Outputs")]
        for number in dict.fromkeys([*ends, *range(graph.TensorsLength())]):
            tensor = graph.Tensors(number)
            name = (tensor.Name() or b"tensor").decode(errors="replace").encode()
            while name in taken:
                name += b"_%d" % number
            taken.add(name)
            self._tensors[number] = _Tensor(tensor, name)

    def Tensors(self, number: int) -> Any:
        return self._tensors[number]


class _Tensor(tflite.Tensor):
    def __init__(self, tensor: Any, name: bytes) -> None:
        self._tab, self._name = tensor._tab, name

    def Name(self) -> bytes:
        return self._name


class _Converter(frontend.OperatorConverter):
    """TVM's, where it refuses a common operator or would give a wrong result."""

    _SUPPORTED_QUANTIZED_OPS = frontend.OperatorConverter._SUPPORTED_QUANTIZED_OPS | _MOVES

    def check_unsupported_ops(self) -> None:
        unknown = set()
        for op in _listed(self.subgraph, "Operators"):
            custom = self.model.OperatorCodes(op.OpcodeIndex()).CustomCode()
            name = custom.decode(errors="replace") if custom else self.get_op_code_str(op)
            if custom or name not in self.convert_map:
                unknown.add(name)
            elif name in _MOVES:
                tensors = self.get_input_tensors(op) + self.get_output_tensors(op)
                scales = {_quantization(x.tensor) for x in tensors if x.qnn_params}
                require(len(scales) < 2, f"unsupported operator {name}: it changes the scale")
        require(not unknown, f"unsupported operator {', '.join(sorted(unknown))}")
        super().check_unsupported_ops()

    def get_tensor_shape(self, tensor_wrapper: Any) -> Any:
        """The file's shapes are those for its default inputs."""
        if self.has_expr(tensor_wrapper.tensor_idx):
            expr = self.get_expr(tensor_wrapper.tensor_idx)
            if is_static(expr.ty) and expr.ty.ndim == tensor_wrapper.tensor.ShapeLength():
                return np.array(shape_of(expr), np.int32)
        return super().get_tensor_shape(tensor_wrapper)

    def convert_softmax(self, op: Any) -> Expr:
        """With its beta."""
        options, table = tflite.SoftmaxOptions(), op.BuiltinOptions()
        options.Init(table.Bytes, table.Pos)
        data = self._real(self.get_input_tensors(op)[0])
        if options.Beta() != 1:
            data = R.multiply(data, relax.const(options.Beta(), "float32"))
        return self._stored(R.nn.softmax(data), op)

    def convert_fully_connected(self, op: Any) -> Expr:
        """With its input flattened, unless it is to keep its axes."""
        options, table = tflite.FullyConnectedOptions(), op.BuiltinOptions()
        options.Init(table.Bytes, table.Pos)
        data, weights = self.get_input_tensors(op)[:2]
        if options.KeepNumDims() or not self.has_expr(data.tensor_idx):
            return super().convert_fully_connected(op)
        name = frontend.get_tensor_name(self.subgraph, data.tensor_idx)
        whole, depth = self.get_expr(data.tensor_idx), int(self.get_tensor_shape(weights)[1])
        self.exp_tab.set_expr(name, self.bb.normalize(R.reshape(whole, (-1, depth))), True)
        result = super().convert_fully_connected(op)
        self.exp_tab.set_expr(name, whole, True)
        return result

    def convert_reshape(self, op: Any) -> Expr:
        """For an open batch, converters compute the new shape. The result's signature has it."""
        (data, *shape), (result,) = self.get_input_tensors(op), self.get_output_tensors(op)
        if not (shape and self.has_expr(shape[0].tensor_idx)):
            return super().convert_reshape(op)
        sizes = list(_listed(result.tensor, "ShapeSignature")) or list(
            _listed(result.tensor, "Shape")
        )
        require(sizes.count(-1) < 2, "unsupported operator RESHAPE: its shape is computed")
        return R.reshape(self.get_tensor_expr(data), sizes)

    def convert_expand_dims(self, op: Any) -> Expr:
        data, axis = self.get_input_tensors(op)
        return R.expand_dims(self.get_tensor_expr(data), self.get_tensor_value(axis).item())

    def convert_space_to_batch_nd(self, op: Any) -> Expr:
        return self._space_batch(SPACE_TO_BATCH, op)

    def convert_batch_to_space_nd(self, op: Any) -> Expr:
        return self._space_batch(BATCH_TO_SPACE, op)

    def _space_batch(self, function: str, op: Any) -> Expr:
        """In real numbers, so that the border is the zero point."""
        source, *parameters = self.get_input_tensors(op)
        data = self.bb.normalize(self._real(source))
        block, ends = map(self.get_tensor_value, parameters)
        shape, spatial = np.array(shape_of(data)), slice(1, 1 + len(block))
        if function == SPACE_TO_BATCH:
            shape[0], shape[spatial] = (
                shape[0] * block.prod(),
                (shape[spatial] + ends.sum(1)) // block,
            )
        else:
            shape[0], shape[spatial] = (
                shape[0] // block.prod(),
                shape[spatial] * block - ends.sum(1),
            )
        lists = [relax.ShapeExpr(x.tolist()) for x in (block, *ends.T)]
        kind = relax.TensorType(shape.tolist(), data.ty.dtype)
        return self._stored(R.call_dps_packed(function, (data, *lists), kind), op)

    def _real(self, tensor: Any) -> Expr:
        expr = self.get_tensor_expr(tensor)
        return self.dequantize(expr, tensor) if tensor.qnn_params else expr

    def _stored(self, expr: Expr, op: Any) -> Expr:
        (tensor,) = self.get_output_tensors(op)
        return self.quantize(expr, tensor) if tensor.qnn_params else expr


def _read_through(model: Any) -> None:
    """A flatbuffer is read lazily, so damage shows only where it is touched."""
    for buffer in _listed(model, "Buffers"):
        buffer.DataAsNumpy()
    for code in _listed(model, "OperatorCodes"):
        code.BuiltinCode(), code.CustomCode()
    for op in _listed(model.Subgraphs(0), "Operators"):
        op.InputsAsNumpy(), op.OutputsAsNumpy(), op.BuiltinOptions()
    for tensor in _listed(model.Subgraphs(0), "Tensors"):
        tensor.ShapeAsNumpy(), _quantization(tensor)


def _listed(table: Any, field: str) -> Iterator[Any]:
    return map(getattr(table, field), range(getattr(table, f"{field}Length")()))


def _declared(tensor: Any, is_given: bool) -> Declared:
    """An open batch has a size in the file too, which holds unless the user gives another."""
    sizes, signature = (list(_listed(tensor, x)) for x in ("Shape", "ShapeSignature"))
    is_open = [size < 0 for size in signature] or [False] * len(sizes)
    if is_open and not is_given:
        is_open[0] = False
    return ["?" if free else size for size, free in zip(sizes, is_open, strict=True)]


def _quantization(tensor: Any) -> tuple[float, int] | None:
    parameters = tensor.Quantization()
    if parameters is None:
        return None
    scales, zero_points = parameters.ScaleAsNumpy(), parameters.ZeroPointAsNumpy()
    if parameters.ScaleLength() != 1 or parameters.ZeroPointLength() != 1:
        return None
    return float(scales[0]), int(zero_points[0])
