"""Windows that slide over images, and 8-bit results that may be a step off."""

from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.core.quantization import Bounds, quantize_bounds
from tvm_acl.core.tensor_info import TensorInfo

if TYPE_CHECKING:
    from tvm_acl.ops.sliding.spatial import Sliding


def as_nhwc(array: np.ndarray, layout: str | None) -> np.ndarray:
    array = array.reshape((1, *array.shape)[-4:])
    return array if layout == "NHWC" else np.moveaxis(array, 1, 3)


def in_layout(nhwc: np.ndarray | float, layout: str | None) -> np.ndarray:
    """A scalar stays as it is."""
    array = np.asarray(nhwc)
    return array if layout == "NHWC" or not array.ndim else np.moveaxis(array, 3, 1)


def windows(path: "Sliding", nhwc: np.ndarray, border: float) -> np.ndarray:
    """[n, y, x, c, ky, kx]."""
    padded = np.pad(nhwc, ((0, 0), *path.pad, (0, 0)), constant_values=border)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(path.kernel, path.dilation, strict=True)]
    every = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(1, 2))
    (down, across), (row_gap, column_gap) = path.stride, path.dilation
    return every[:, ::down, ::across, :, ::row_gap, ::column_gap]


def steps_of(values: np.ndarray, info: TensorInfo, dst: TensorInfo) -> np.ndarray:
    """Values in the scale of `info`, in that of `dst`."""
    return np.asarray(values * float(np.float32(info.scales[0])) / float(np.float32(dst.scales[0])))


def stored(steps: np.ndarray, dst: TensorInfo, activation: Bounds | None = None) -> np.ndarray:
    """The nearest values that `dst` can hold; ties go up."""
    return np.asarray(
        np.clip(np.floor(steps + 0.5) + (dst.zero_point or 0), *quantize_bounds(activation, dst))
    )


def near_tie(steps: np.ndarray, margin: float) -> np.ndarray:
    """A tolerance: one step where an error of `margin` steps could round the other way."""
    return np.asarray((np.abs(steps % 1 - 0.5) <= margin).astype(int))
