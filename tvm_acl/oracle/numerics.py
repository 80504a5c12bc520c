"""Arithmetic that several references share."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from tvm_acl.core.quantization import Bounds, Requantization
from tvm_acl.core.tensor_info import TensorInfo

Tolerance = np.ndarray | float
"""An absolute error, for each element or for all."""


class Layer(Protocol):
    """An operator that ends in an activation, or in a requantization."""

    @property
    def dst(self) -> TensorInfo: ...

    @property
    def requantization(self) -> Requantization | None: ...


def wide(array: np.ndarray) -> np.ndarray:
    """F64, which also holds every 8-bit sum exactly and multiplies far faster than integers do."""
    return array.astype(np.float64)


def centred(array: np.ndarray, info: TensorInfo) -> np.ndarray:
    """Without the zero point, if there is one."""
    return wide(array) - ((info.zero_point or 0) if info.dtype.is_quantized else 0)


def activate(values: np.ndarray, bounds: Bounds | None) -> np.ndarray:
    return values if bounds is None else np.clip(values, *np.array(bounds, np.float32))


def wrap32(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int64).astype(np.int32).astype(np.int64)


def requantize(sums: np.ndarray, stage: Requantization) -> np.ndarray:
    """ACL's rule. The last axis of `sums` is the output channel."""
    multipliers, shifts = np.array(stage.multipliers), np.array(stage.shifts)
    left, right = np.maximum(-shifts, 0), np.maximum(shifts, 0)
    x = np.clip(wrap32(sums) << left, -(2**31), 2**31 - 1)
    x = (x * multipliers + 2**30) >> 31
    x = np.sign(x) * ((np.abs(x) + ((1 << right) >> 1)) >> right)
    return np.clip(x + stage.zero_point, *stage.clamp)


def sum_tolerance(info: TensorInfo, magnitudes: np.ndarray, terms: int) -> np.ndarray:
    """The error allowed in a float sum of `terms` values whose absolute values sum to `magnitudes`.

    Each addition is off by up to half an ulp of the running sum, and such errors add up as a
    random walk. F16 adds at most 256 terms in F16 before it widens.
    """
    half, single = np.finfo(np.float16), np.finfo(np.float32)
    relative = float(single.eps) * (4 + np.sqrt(terms))
    if info.dtype.numpy == np.float16:
        relative += float(half.eps) * (2 + np.sqrt(min(terms, 256)) / 4)
    return magnitudes * relative + terms * float(np.finfo(info.dtype.numpy).smallest_subnormal)


def finish_layer(
    op: Layer, sums: np.ndarray, bias: np.ndarray | None, activation: Bounds | None = None
) -> np.ndarray:
    """Bias, then activation or requantization. The last axis of `sums` is the output channel."""
    if bias is not None:
        sums = sums + bias.reshape(-1)
    if op.dst.dtype.is_float:
        return activate(sums, activation)
    return requantize(sums, op.requantization) if op.requantization else wrap32(sums)


def layer_tolerance(
    op: Layer,
    sums: Callable[[np.ndarray, np.ndarray], np.ndarray],
    src: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray | None,
    terms: int,
) -> Tolerance:
    if not op.dst.dtype.is_float:
        return 0
    magnitudes = sums(abs(wide(src)), abs(wide(weights)))
    return sum_tolerance(op.dst, magnitudes + (0 if bias is None else abs(bias.reshape(-1))), terms)
