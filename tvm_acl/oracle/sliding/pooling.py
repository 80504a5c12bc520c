from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, centred, peaked, single_sum_tolerance
from tvm_acl.oracle.sliding.taps import as_nhwc, in_layout, near_tie, steps_of, stored, windows

if TYPE_CHECKING:
    from tvm_acl.ops.sliding.pooling import Pooling


def reference(op: "Pooling", src: np.ndarray) -> np.ndarray:
    pooled = _pooled(op, centred(src, op.src))
    return pooled if op.dst.dtype.is_float else stored(steps_of(pooled, op.src, op.dst), op.dst)


def tolerance(op: "Pooling", want: np.ndarray, src: np.ndarray) -> Tolerance:
    values = centred(src, op.src)
    if op.dst.dtype.is_float:
        if op.kind == "max":
            return 0
        return single_sum_tolerance(want, _pooled(op, abs(values)), op.area)
    if not op.rescales:
        return 0
    # A Q31 reciprocal is off by up to 2**-31, for each unit of a sum of up to 2**9 * area.
    return near_tie(steps_of(_pooled(op, values), op.src, op.dst), op.area * 2.0**-22)


def sample(op: "Pooling", generator: np.random.Generator) -> dict[str, np.ndarray]:
    """Among many uniform bytes, the largest is the same whichever are left out."""
    if op.kind == "avg" or op.src.dtype.is_float or op.area <= 32:
        return {}
    return {"src": peaked(op.src, generator, op.area)}


def _pooled(op: "Pooling", values: np.ndarray) -> np.ndarray:
    values, taps = as_nhwc(values, op.src.layout), (4, 5)
    if op.kind == "max":
        pooled = windows(op.sliding, values, -np.inf).max(taps)
    else:
        counted = windows(op.sliding, np.ones_like(values[:1, ..., :1]), not op.exclude_padding)
        pooled = windows(op.sliding, values, 0).sum(taps) / counted.sum(taps)
    return np.asarray(in_layout(pooled, op.src.layout))
