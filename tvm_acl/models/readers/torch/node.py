"""What a converter is given, and the table of them all.

A converter takes a `Node`, then an operator's arguments by the names in its schema, with `x` for
`self` or `input`. It is not used for an overload that has an argument which it lacks.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from tvm.relax import op as R

from tvm_acl.models.readers.common.arithmetic import cast
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.folding import Operator
from tvm_acl.models.readers.table import Table
from tvm_acl.models.readers.values import Shape, Value, dtype_of, is_constant, is_float, rank_of

Operand: TypeAlias = Value | float
Results: TypeAlias = Value | Sequence[Value | None]
"""None, or the end of the list, stands for results that are not computed."""

TABLE: Table[Callable[..., Results]] = Table()
reads = TABLE.reads


class Node(NamedTuple):
    emit: Emitter
    operator: str
    """Such as "add", also for its twin that works in place."""
    shape: Shape
    """Of the first result, as PyTorch infers it."""
    dtype: str

    def typed(self, operand: Operand, dtype: str | None = None) -> Value:
        """A tensor or a number, by default in the result's type."""
        if isinstance(operand, int | float):
            with np.errstate(all="ignore"):
                return np.array(operand).astype(dtype or self.dtype)
        if (dtype or self.dtype) == "bool" and is_float(operand):
            return self.compare(R.not_equal, operand, np.array(0, dtype_of(operand)))
        return cast(self.emit, operand, dtype or self.dtype)

    def compare(self, operator: Operator, a: Value, b: Value) -> Value:
        """TVM takes no operand for NaN: it has `x == x` true, and `not a < b` for `a >= b`."""
        emit, result = self.emit, self.emit(operator, a, b)
        for operand in filter(is_float, (a, b)):
            is_nan = emit(R.isnan, operand)
            if not is_constant(is_nan) or is_nan.any():
                result = emit(R.where, is_nan, np.array(operator is R.not_equal), result)
        return result


def name_of_type(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def axes_of(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    """No axes mean all of them. A scalar accepts the axis 0."""
    rank, given = rank_of(x), [dim] if isinstance(dim, int) else dim
    return [axis % rank for axis in given] if given and rank else list(range(rank))
