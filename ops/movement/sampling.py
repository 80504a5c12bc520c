"""Where in the source each element of a resized axis lies, in the words of ONNX's Resize.

Coordinates are computed in F32, as every runtime's are: that decides where `nearest` breaks a tie.
"""

import numpy as np
from numpy.typing import NDArray

COORDINATES = (
    "half_pixel",
    "align_corners",
    "asymmetric",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "tf_half_pixel_for_nn",
)
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")

Places = NDArray[np.float32]


def places_of(rule: str, size: int, count: int, scale: float | None = None) -> Places:
    """For `count` elements drawn from `size`. By default, `scale` is the ratio of the two."""
    steps = np.arange(count, dtype=np.float32)
    factor = np.float32(scale or np.float32(count) / np.float32(size))
    places: NDArray[np.floating] = (steps + 0.5) / factor - 0.5
    if rule == "asymmetric":
        places = steps / factor
    elif rule == "tf_half_pixel_for_nn":
        places = (steps + 0.5) / factor
    elif rule == "half_pixel_symmetric":
        # ONNX Runtime adds these in F64.
        offset = size / 2 * (1 - count / (factor * size))
        places = offset + (steps.astype(np.float64) + 0.5) / factor - 0.5
    elif rule == "align_corners" or (rule == "pytorch_half_pixel" and count == 1):
        places = steps * (size - 1) / max(count - 1, 1)
    return np.asarray(places, np.float32)


def nearest(places: Places, rounding: str, size: int) -> NDArray[np.int32]:
    below = np.floor(places)
    fraction = places - below
    goes_up = {
        "floor": np.zeros(places.shape, bool),
        "ceil": fraction > 0,
        "round_prefer_floor": fraction > 0.5,
        "round_prefer_ceil": fraction >= 0.5,
    }
    return np.asarray(np.clip(below.astype(np.float64) + goes_up[rounding], 0, size - 1), np.int32)
