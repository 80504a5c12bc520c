"""Reductions."""

from collections.abc import Mapping
from typing import Literal

from tvm.relax import op as R

from tvm_acl.models.readers.common import reductions
from tvm_acl.models.readers.common.arithmetic import cast, widened
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.folding import Operator
from tvm_acl.models.readers.onnx.node import Ints, Node, either, reads
from tvm_acl.models.readers.values import Value, dtype_of, integers, is_float, rank_of

_PLAIN: Mapping[str, reductions.Reduction] = {
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
}
_SUMS: Mapping[str, tuple[Operator | None, Operator | None]] = {
    "ReduceL1": (R.abs, None),
    "ReduceL2": (R.square, R.sqrt),
    "ReduceLogSum": (None, R.log),
    "ReduceSumSquare": (R.square, None),
}
"""What comes before the sum, and what after it."""


@reads(*_PLAIN, *_SUMS, "ReduceLogSumExp")
def reduce(
    emit: Emitter,
    x: Value,
    which: Value | None = None,
    *,
    node: Node,
    axes: Ints | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    over = either(axes, which, "axes") or range(0 if noop_with_empty_axes else rank_of(x))
    if node.operator in _PLAIN:
        return reductions.reduce(emit, x, _PLAIN[node.operator], over, bool(keepdims))
    before, after = _SUMS.get(node.operator, (R.exp, R.log))
    result = widened(emit, x) if is_float(x) or not after else cast(emit, x, "float64")
    if node.operator == "ReduceLogSumExp":
        result = reductions.log_sum_exp(emit, result, over, bool(keepdims))
    else:
        terms = emit(before, result) if before else result
        total = reductions.reduce(emit, terms, "sum", over, bool(keepdims))
        result = emit(after, total) if after else total
    return cast(emit, result, dtype_of(x))


@reads("ArgMax", "ArgMin")
def arg_extreme(
    emit: Emitter,
    x: Value,
    *,
    node: Node,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Value:
    kind: Literal["max", "min"] = "max" if node.operator == "ArgMax" else "min"
    return reductions.arg_extreme(emit, x, kind, axis, bool(keepdims), bool(select_last_index))


@reads("CumSum", "CumProd")
def cumulative(
    emit: Emitter, x: Value, axis: Value, *, node: Node, exclusive: int = 0, reverse: int = 0
) -> Value:
    kind: Literal["sum", "prod"] = "sum" if node.operator == "CumSum" else "prod"
    (along,) = integers(axis, "axis")
    return reductions.cumulative(emit, x, kind, along, bool(exclusive), bool(reverse))
