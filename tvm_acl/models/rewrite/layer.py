"""One of our operators within a Relax function."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tvm
from tvm import relax

from tvm_acl.core.dtypes import DataType
from tvm_acl.models.rewrite.constants import Constant
from tvm_acl.models.rewrite.flow import Expr, Flow, dtype_of, name_of, shape_of

CALL = "tvm_acl.layer"
"""The packed function that stands for a layer. Its arguments are a number, then the tensors."""

Operand = Expr | Constant


@dataclass(frozen=True)
class Layer:
    op: Any
    operands: Mapping[str, Operand]
    """For each of the operator's inputs. A tensor may have any shape with the right order."""

    @property
    def constants(self) -> dict[str, Any]:
        """Dense, and in the operator's shapes."""
        return {
            key: np.ascontiguousarray(x.values).reshape(self.op.inputs[key].shape)
            for key, x in self.operands.items()
            if isinstance(x, Constant)
        }

    @property
    def variables(self) -> list[str]:
        """The other inputs, in order."""
        return [key for key in self.op.inputs if not isinstance(self.operands[key], Constant)]

    def changed(self, operands: Mapping[str, Operand] | None = None, **fields: Any) -> "Layer":
        return Layer(dataclasses.replace(self.op, **fields), {**self.operands, **(operands or {})})


class Layers:
    """What the calls of `CALL` in a module stand for."""

    def __init__(self, fast_math: bool) -> None:
        self._fast_math = fast_math
        self._all: list[Layer] = []

    def call(self, layer: Layer, like: Expr) -> Expr:
        """An expression for the layer's result, which has the type of `like`."""
        if hasattr(layer.op, "fast_math"):
            layer = layer.changed(fast_math=self._fast_math and layer.op.dst.dtype is DataType.F32)
        self._all.append(layer)
        arguments = [relax.prim_value(len(self._all) - 1)]
        arguments += [layer.operands[key] for key in layer.variables]
        kind = relax.TensorType(shape_of(like), dtype_of(like))
        return relax.call_dps_packed(CALL, relax.Tuple(arguments), kind)

    def of(self, value: Expr) -> Layer | None:
        """With the tensors that the call has now, as later passes may have replaced them."""
        if name_of(value) != CALL:
            return None
        number, *tensors = value.args[1].fields
        layer = self._all[int(number)]
        given = dict(zip(layer.variables, tensors, strict=True))
        for key, tensor in given.items():
            if isinstance(tensor, tvm.ir.GenericConst):
                given[key] = Constant(tensor.value.numpy())
        return Layer(layer.op, {**layer.operands, **given})

    def feeding(self, flow: Flow, expr: Expr) -> Layer | None:
        """The layer that gives `expr`, in any shape, if nothing else reads its result."""
        while flow.is_unshared(expr) and (reshape := flow.call(expr, "reshape")) is not None:
            expr = reshape.args[0]
        return self.of(flow.value(expr)) if flow.is_unshared(expr) else None
