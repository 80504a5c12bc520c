"""Reductions."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal

from tvm.relax import op as R

from tvm_acl.models.readers.common import movement, reductions
from tvm_acl.models.readers.common.arithmetic import widened
from tvm_acl.models.readers.torch.node import Node, Results, axes_of, reads
from tvm_acl.models.readers.values import Value, is_float, shape_of

Dim = int | Sequence[int] | None

_KINDS: Mapping[str, reductions.Reduction] = {
    "sum": "sum", "mean": "mean", "prod": "prod", "amax": "max", "amin": "min",
}  # fmt: skip


@reads(*_KINDS)
def reduce(
    node: Node, x: Value, dim: Dim = None, keepdim: bool = False, dtype: object = None
) -> Value:
    kind = _KINDS[node.operator]
    return reductions.reduce(node.emit, node.typed(x), kind, axes_of(x, dim), keepdim)


@reads("any", "all")
def quantify(node: Node, x: Value, dim: Dim = None, keepdim: bool = False) -> Value:
    kind: reductions.Reduction = "max" if node.operator == "any" else "min"
    axes = [] if dim == [] else axes_of(x, dim)
    return reductions.reduce(node.emit, node.typed(x, "bool"), kind, axes, keepdim)


@reads("max", "min")
def extreme(node: Node, x: Value, dim: int | None = None, keepdim: bool = False) -> Results:
    values = reductions.reduce(node.emit, x, _end(node), axes_of(x, dim), keepdim)
    return values if dim is None else [values, place(node, x, dim, keepdim)]


@reads("argmax", "argmin")
def place(node: Node, x: Value, dim: int | None, keepdim: bool) -> Value:
    """A NaN comes before any number."""
    emit, axis = node.emit, dim or 0
    x = movement.reshape(emit, x, [-1]) if dim is None else x
    found = reductions.arg_extreme(emit, x, _end(node), axis)
    if is_float(x):
        is_nan = emit(R.isnan, x)
        first_nan = reductions.arg_extreme(emit, node.typed(is_nan, "uint8"), "max", axis)
        found = emit(R.where, reductions.reduce(emit, is_nan, "max", [axis]), first_nan, found)
    return movement.reshape(node.emit, found, node.shape)


@reads("var", "std", "var_mean", "std_mean")
def spread(
    node: Node, x: Value, dim: Dim = None, correction: float | None = None, keepdim: bool = False
) -> Results:
    emit, axes = node.emit, axes_of(x, dim)
    mean, variance = reductions.moments(emit, x, axes)
    count = math.prod(shape_of(x)[axis] for axis in axes)
    freedom = count - (1 if correction is None else correction)
    variance = emit(R.multiply, variance, count / freedom if freedom > 0 else math.inf)
    result = emit(R.sqrt, variance) if node.operator.startswith("std") else variance
    return [movement.reshape(emit, y, node.shape) for y in (result, mean)]


@reads("linalg_vector_norm")
def norm(node: Node, x: Value, ord: float, dim: Dim, keepdim: bool, dtype: object) -> Value:
    emit, x = node.emit, widened(node.emit, node.typed(x))

    def over(terms: Value, kind: reductions.Reduction = "sum") -> Value:
        return reductions.reduce(emit, terms, kind, axes_of(x, dim), keepdim)

    if math.isinf(ord):
        return over(emit(R.abs, x), "max" if ord > 0 else "min")
    if ord == 0:
        return over(node.typed(emit(R.not_equal, x, 0), "int32"))
    if ord == 2:
        return emit(R.sqrt, over(emit(R.square, x)))
    if ord == 1:
        return over(emit(R.abs, x))
    return emit(R.power, over(emit(R.power, emit(R.abs, x), ord)), 1 / ord)


@reads("logsumexp")
def log_sum_exp(node: Node, x: Value, dim: Dim, keepdim: bool) -> Value:
    return reductions.log_sum_exp(node.emit, node.typed(x), axes_of(x, dim), keepdim)


@reads("cumsum", "cumprod")
def cumulative(node: Node, x: Value, dim: int, dtype: object) -> Value:
    kind: Literal["sum", "prod"] = "sum" if node.operator == "cumsum" else "prod"
    return reductions.cumulative(node.emit, node.typed(x), kind, dim)


def _end(node: Node) -> Literal["max", "min"]:
    return "max" if node.operator.endswith("max") else "min"
