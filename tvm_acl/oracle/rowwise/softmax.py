from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.oracle.numerics import Tolerance, last_place, peaked, wide
from tvm_acl.oracle.sliding.taps import near_tie

if TYPE_CHECKING:
    from tvm_acl.ops.rowwise.softmax import Softmax


def reference(op: "Softmax", src: np.ndarray) -> np.ndarray:
    values = unrounded(op, src)
    return values if op.dst.dtype.is_float else np.floor(values + 0.5)


def unrounded(op: "Softmax", src: np.ndarray) -> np.ndarray:
    """The exact result in the units of `dst`, within the range of its type."""
    logarithms = _shifted(op, src)
    logarithms -= np.log(np.exp(logarithms).sum(op.axis, keepdims=True))
    values = logarithms if op.log else np.exp(logarithms)
    if op.dst.dtype.is_float:
        return values
    zero_point = op.dst.zero_point if op.dst.dtype.is_quantized else 0
    return np.asarray(np.clip(values / _step(op.dst) + zero_point, *op.dst.dtype.limits))


def tolerance(op: "Softmax", want: np.ndarray, src: np.ndarray) -> Tolerance:
    """The bounds of docs/operators/softmax.md."""
    if not op.dst.dtype.is_float:
        # Each weight has 30 fraction bits, and the rest of the arithmetic at least 12 below a step.
        error = 2**-24 + src.shape[op.axis] * 2**-30
        return near_tie(unrounded(op, src), 2**-7 + error / _step(op.dst))
    want = want.reshape(src.shape)
    size, rounding, limits = np.abs(wide(want)), last_place(want), np.finfo(want.dtype)
    if op.log:
        return np.asarray(rounding + 5e-6 + 2e-7 * size)
    if want.dtype == np.float16:
        return np.asarray(rounding + 2.5e-4 * size)
    return np.asarray(
        (5e-6 + 2e-7 * np.minimum(-_shifted(op, src), 100)) * size + float(limits.tiny)
    )


def sample(op: "Softmax", generator: np.random.Generator) -> dict[str, np.ndarray]:
    """A long row of uniform integers gives probabilities that all round to nothing."""
    length = op.src.shape[op.axis]
    if op.src.dtype.is_float or length <= 64:
        return {}
    values = peaked(op.src, generator, length)
    return {"src": ~values if op.beta < 0 else values}


def _shifted(op: "Softmax", src: np.ndarray) -> np.ndarray:
    """`beta * x`, less its greatest value in the row."""
    if op.beta == 0:
        x = np.where(np.isfinite(src), 0, wide(src))
        return np.asarray(x - x.max(op.axis, keepdims=True))
    x = wide(src) * np.sign(op.beta)
    step = 1 if op.src.dtype.is_float else _step(op.src)
    return np.asarray((x - x.max(op.axis, keepdims=True)) * (abs(op.beta) * step))


def _step(info: TensorInfo) -> float:
    if info.dtype.is_fixed_point:
        return 2.0 ** -(info.fixed_point_position or 0)
    return float(np.float32(info.scales[0]))
