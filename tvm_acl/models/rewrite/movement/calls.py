"""Reading and writing the calls whose arguments are awkward in Relax."""

from collections.abc import Mapping

import numpy as np
from tvm import relax
from tvm.relax import op as R

from tvm_acl.models.rewrite.flow import Expr, Flow, dtype_of, integers, shape_of

NEAREST, BILINEAR = RESIZES = "tvm_acl.resize_nearest", "tvm_acl.resize_bilinear"
"""Packed functions that only `Resize` runs. Relax's own operator lacks some formats' rules."""

Places = Mapping[int, np.ndarray]
"""By axis: where in the source each element of the result lies."""


def resized(data: Expr, name: str, places: Places) -> Expr:
    shape, arguments = list(shape_of(data)), [data]
    for axis in sorted(places):
        shape[axis] = len(places[axis])
        arguments += [relax.prim_value(axis), relax.const(places[axis].astype("float32"))]
    kind = relax.TensorType(shape, dtype_of(data))
    return relax.call_dps_packed(name, relax.Tuple(arguments), kind)


def resizing(flow: Flow, call: Expr) -> tuple[Expr, Places]:
    """What `resized` was given."""
    data, *rest = flow.fields(call.args[1])
    pairs = zip(rest[::2], rest[1::2], strict=True)
    return data, {int(axis): flow.value(places).value.numpy() for axis, places in pairs}


def sliced(data: Expr, runs: Mapping[int, range]) -> Expr:
    """By axis."""
    # Running backwards, an end of -1 would mean the last element.
    ends = [run.stop if run.stop >= 0 else -shape_of(data)[x] - 1 for x, run in runs.items()]
    starts, steps = [run.start for run in runs.values()], [run.step for run in runs.values()]
    return R.strided_slice(data, list(runs), starts, ends, steps)


def runs_of(flow: Flow, expr: Expr) -> list[range]:
    """The places that a slice takes along each axis. Empty, unless it is one with known bounds."""
    call = flow.call(expr, "strided_slice")
    lists = [] if call is None else [flow.fields(x) for x in call.args[1:]]
    if call is None or not all(lists) or not all(map(flow.is_fixed, call.args[1:])):
        return []
    runs = [range(size) for size in shape_of(call.args[0])]
    for axis, *bounds in zip(*map(integers, lists), strict=True):
        runs[axis] = runs[axis][slice(*bounds)]
    return runs if tuple(map(len, runs)) == shape_of(call) else []
