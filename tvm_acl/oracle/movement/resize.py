from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, centred, wide
from tvm_acl.oracle.sliding.taps import as_nhwc, in_layout, near_tie, steps_of

if TYPE_CHECKING:
    from tvm_acl.ops.movement.resize import Resize

_FIXED_POINT_ERROR = 1 / 32
"""In steps of `src`, before the last rounding."""
_ROUNDINGS = 4
"""The error of two float blends, in units of `eps` times the largest of the four pixels."""


def reference(op: "Resize", src: np.ndarray) -> np.ndarray:
    if op.kind == "nearest":
        image = as_nhwc(src, op.src.layout)
        for axis in (1, 2):
            picks = _rounded(_places(op, image, axis), op.rounding)
            image = image.take(picks.clip(0, image.shape[axis] - 1).astype(np.int64), axis)
        return in_layout(image, op.src.layout)
    if op.dst.dtype.is_float:
        return _blended(op, wide(src))
    nearest = np.floor(_steps(op, src) + 0.5) + (op.dst.zero_point or 0)
    return np.asarray(nearest.clip(*op.dst.dtype.limits))


def tolerance(op: "Resize", want: np.ndarray, src: np.ndarray) -> Tolerance:
    if op.kind == "nearest":
        return 0
    if not op.dst.dtype.is_float:
        ratio = steps_of(np.ones(1), op.src, op.dst).item() if op.src.scales else 1
        return near_tie(_steps(op, src), _FIXED_POINT_ERROR * max(ratio, 0.01)).reshape(want.shape)
    largest = abs(wide(as_nhwc(src, op.src.layout)))
    for axis in (1, 2):
        first, second, _ = _neighbours(op, largest, axis)
        largest = np.maximum(first, second)
    limits = np.finfo(src.dtype)
    allowed = _ROUNDINGS * (largest * float(limits.eps) + float(limits.smallest_subnormal))
    return in_layout(allowed, op.src.layout).reshape(want.shape)


def _steps(op: "Resize", src: np.ndarray) -> np.ndarray:
    blended = _blended(op, centred(src, op.src))
    return steps_of(blended, op.src, op.dst) if op.src.scales else blended


def _blended(op: "Resize", values: np.ndarray) -> np.ndarray:
    image = as_nhwc(values, op.src.layout)
    for axis in (2, 1):
        first, second, weight = _neighbours(op, image, axis)
        image = first * (1 - weight) + second * weight
    return in_layout(image, op.src.layout)


def _neighbours(op: "Resize", image: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    """The pixels on either side of each place, and the weight of the second."""
    last = image.shape[axis] - 1
    places = wide(_places(op, image, axis)).clip(0, last)
    after = np.minimum(np.floor(places).astype(np.int64) + 1, last)
    before = np.maximum(after - 1, 0)
    weight = (places - before).reshape(-1, *[1] * (3 - axis))
    return image.take(before, axis), image.take(after, axis), weight


def _places(op: "Resize", image: np.ndarray, axis: int) -> np.ndarray:
    """The formulas of ONNX's Resize, in F32."""
    if not isinstance(op.coordinates, str):
        return np.array(op.coordinates[axis - 1], np.float32)
    old, new = np.float32(image.shape[axis]), np.float32(op.size[axis - 1])
    scale = np.float32(op.scale[axis - 1]) if op.scale else new / old
    x, half = np.arange(new, dtype=np.float32), np.float32(0.5)
    centre = (x + half) / scale
    rules = {
        "half_pixel": centre - half,
        "pytorch_half_pixel": centre - half if new > 1 else x,
        "half_pixel_symmetric": old * half * (1 - new / (scale * old))
        + wide(x + half) / scale
        - half,
        "align_corners": x * (old - 1) / (new - 1) if new > 1 else x,
        "asymmetric": x / scale,
        "tf_half_pixel_for_nn": centre,
    }
    return np.asarray(rules[op.coordinates], np.float32)


def _rounded(places: np.ndarray, rounding: str) -> np.ndarray:
    x = wide(places)
    rules = {
        "floor": np.floor(x),
        "ceil": np.ceil(x),
        "round_prefer_floor": np.ceil(x - 0.5),
        "round_prefer_ceil": np.floor(x + 0.5),
    }
    return np.asarray(rules[rounding])
