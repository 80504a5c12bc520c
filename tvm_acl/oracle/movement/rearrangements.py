"""Permute, Concatenate, Slice and Pad."""

from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.oracle.numerics import Tolerance, centred
from tvm_acl.oracle.sliding.taps import as_nhwc, in_layout, near_tie, steps_of, stored

if TYPE_CHECKING:
    from tvm_acl.ops.movement.concatenate import Concatenate
    from tvm_acl.ops.movement.pad import Pad
    from tvm_acl.ops.movement.permute import Permute
    from tvm_acl.ops.movement.slice import Slice

_FIXED_POINT_ERROR = 1 / 16
"""In steps, before the last rounding."""


def permute(op: "Permute", src: np.ndarray) -> np.ndarray:
    if op.axes is not None:
        return src.transpose(op.axes)
    image, (down, across) = as_nhwc(src, op.src.layout), op.depth_to_space or op.space_to_depth
    phases = list(np.ndindex(down, across))
    if op.space_to_depth:
        parts = [image[:, y::down, x::across] for y, x in phases]
        deep = np.stack(parts, axis=3 if op.order == "DCR" else 4)
        return in_layout(deep.reshape(*deep.shape[:3], -1), op.src.layout)
    batch, height, width, depth = image.shape
    wide = np.empty((batch, height * down, width * across, depth // len(phases)), src.dtype)
    blocks = np.split(image, len(phases), axis=3)
    for number, (y, x) in enumerate(phases):
        part = blocks[number] if op.order == "DCR" else image[..., number :: len(phases)]
        wide[:, y::down, x::across] = part
    return in_layout(wide, op.src.layout)


def concatenate(op: "Concatenate", **srcs: np.ndarray) -> np.ndarray:
    parts = [
        stored(_steps(srcs[name], info, op.dst), op.dst) if _differs(info, op.dst) else srcs[name]
        for name, info in op.inputs.items()
    ]
    return np.concatenate(parts, op.axis)


def concatenate_tolerance(op: "Concatenate", want: np.ndarray, **srcs: np.ndarray) -> Tolerance:
    parts = [
        near_tie(_steps(srcs[name], info, op.dst), _FIXED_POINT_ERROR)
        if _differs(info, op.dst)
        else np.zeros(info.shape, bool)
        for name, info in op.inputs.items()
    ]
    return np.concatenate(parts, op.axis).reshape(want.shape)


def sliced(op: "Slice", src: np.ndarray) -> np.ndarray:
    axes = zip(op.start, op.stride, op.dst.shape, strict=True)
    return src[np.ix_(*(start + stride * np.arange(count) for start, stride, count in axes))]


def pad(op: "Pad", src: np.ndarray) -> np.ndarray:
    return np.pad(src, op.pad, constant_values=src.dtype.type(op.value))


def _differs(part: TensorInfo, dst: TensorInfo) -> bool:
    return part.dtype.is_quantized and (part.scale, part.zero_point) != (dst.scale, dst.zero_point)


def _steps(values: np.ndarray, part: TensorInfo, dst: TensorInfo) -> np.ndarray:
    return steps_of(centred(values, part), part, dst)
