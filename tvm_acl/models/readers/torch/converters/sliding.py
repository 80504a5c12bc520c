"""Convolution, pooling and resizing."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import indexing, movement, reductions, resize, sliding
from tvm_acl.models.readers.torch.node import Node, Results, reads
from tvm_acl.models.readers.values import Value, is_float, rank_of, shape_of

Sizes = Sequence[int]

_NO_INDICES = "No indices."
_SAMPLINGS: Mapping[str, resize.Mode] = {
    **{f"upsample_nearest{n}d": "nearest" for n in (1, 2, 3)},
    **{f"_upsample_nearest_exact{n}d": "nearest" for n in (1, 2, 3)},
    "upsample_linear1d": "linear",
    "upsample_bilinear2d": "linear",
    "upsample_trilinear3d": "linear",
    "upsample_bicubic2d": "cubic",
}


@reads("convolution")
def convolution(
    node: Node,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Value:
    kernel = shape_of(weight)[2:]
    window = _window(
        len(kernel), kernel, stride, dilation, padding, output_padding if transposed else [0]
    )
    convolve = sliding.convolve_transposed if transposed else sliding.convolve
    return convolve(node.emit, x, weight, bias, window, groups)


@reads("max_pool2d_with_indices", "max_pool3d_with_indices", limits=_NO_INDICES)
def max_pool(
    node: Node,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Results:
    window = _window(_axes(node), kernel_size, stride or kernel_size, dilation, padding)
    pooled = sliding.pool(node.emit, _batched(node, x), "max", window, ceil_mode=ceil_mode)
    return movement.reshape(node.emit, pooled, node.shape)


@reads("avg_pool2d", "avg_pool3d")
def average_pool(
    node: Node,
    x: Value,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Value:
    emit, x = node.emit, _batched(node, x)
    require(is_float(x), "its input is not floats")
    window = _window(_axes(node), kernel_size, stride or kernel_size, [1], padding)
    if divisor_override:
        sums = sliding.pool(emit, x, "sum", window, ceil_mode=ceil_mode)
        pooled = emit(R.divide, sums, divisor_override)
    else:
        pooled = sliding.pool(
            emit, x, "mean", window, ceil_mode=ceil_mode, count_pads=count_include_pad
        )
    return movement.reshape(emit, pooled, node.shape)


@reads(*(f"{x}adaptive_avg_pool{n}d" for x in ("", "_") for n in (2, 3)))
@reads("adaptive_max_pool2d", "adaptive_max_pool3d", limits=_NO_INDICES)
def adaptive_pool(node: Node, x: Value, output_size: Sizes) -> Results:
    x, is_max = _batched(node, x), "max" in node.operator
    sizes = list(zip(shape_of(x)[2:], node.shape[-_axes(node) :], strict=True))
    if any(size % count for size, count in sizes):
        for axis, (_, count) in enumerate(sizes, 2):
            x = _pool_unevenly(node, x, axis, count, is_max)
    else:
        window = [sliding.Slide(size // count, size // count) for size, count in sizes]
        x = sliding.pool(node.emit, x, "max" if is_max else "mean", window)
    return movement.reshape(node.emit, x, node.shape)


@reads(*_SAMPLINGS, limits="Interpolation takes floats.")
def upsample(
    node: Node,
    x: Value,
    output_size: Sizes,
    align_corners: bool = False,
    scales: float | None = None,
    scales_d: float | None = None,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Value:
    mode, count = _SAMPLINGS[node.operator], _axes(node)
    factors = [scales] if count == 1 else [scales_d, scales_h, scales_w][-count:]
    if mode == "nearest":
        for axis, factor in enumerate(factors, 2):
            x = _nearest(node, x, axis, factor)
        return x
    require(is_float(x), "it interpolates integers")
    stretches = {
        axis: resize.Stretch(node.shape[axis], factor)
        for axis, factor in enumerate(factors, 2)
        if node.shape[axis] != shape_of(x)[axis] or mode == "cubic"
    }
    how = resize.Sampling(mode, "align_corners" if align_corners else "half_pixel")
    return resize.resize(node.emit, x, stretches, how)


def _nearest(node: Node, x: Value, axis: int, factor: float | None) -> Value:
    """PyTorch multiplies by the inverse scale, in F32, which breaks ties in its own way."""
    size, count = shape_of(x)[axis], node.shape[axis]
    if count in (size, 2 * size, 4 * size, 8 * size) and factor in (None, count // size):
        how = resize.Sampling("nearest", "asymmetric", "floor")
        return resize.resize(node.emit, x, {axis: resize.Stretch(count)}, how)
    node.emit.reserve([count], "int64")
    step = np.float32(1 / factor) if factor else np.float32(size) / np.float32(count)
    places = (np.arange(count, dtype="float32") + 0.5 * ("exact" in node.operator)) * step
    places = np.minimum(places.astype("int64"), size - 1)
    if count in (size, 2 * size) and "exact" not in node.operator:
        require(
            (places == np.arange(count) * size // count).all(),
            f"PyTorch's own kernels disagree on a scale of {factor} from {size} to {count}",
        )
    return indexing.gather(node.emit, x, places, axis)


def _pool_unevenly(node: Node, x: Value, axis: int, count: int, is_max: bool) -> Value:
    """A short window repeats its last element, which counts for nothing in a mean."""
    emit, size = node.emit, shape_of(x)[axis]
    emit.reserve([count, math.ceil(size / count) + 1], "int64")
    steps = np.arange(count)[:, None]
    starts, ends = steps * size // count, -(-(steps + 1) * size // count)
    places = starts + np.arange((ends - starts).max())
    windows = indexing.gather(emit, x, np.minimum(places, ends - 1), axis)
    if is_max:
        return reductions.reduce(emit, windows, "max", [axis + 1])
    trailing = (..., *[None] * (rank_of(x) - 1 - axis))
    windows = emit(R.where, (places < ends)[trailing], windows, 0)
    sums = reductions.reduce(emit, windows, "sum", [axis + 1])
    return emit(R.divide, sums, node.typed((ends - starts)[:, 0][trailing]))


def _axes(node: Node) -> int:
    """The digit in the operator's name."""
    return int(next(filter(str.isdigit, node.operator)))


def _batched(node: Node, x: Value) -> Value:
    return x if rank_of(x) == _axes(node) + 2 else movement.expand_dims(node.emit, x, [0])


def _window(
    axes: int, kernel: Sizes, stride: Sizes, dilation: Sizes, pad: Sizes, extra: Sizes = (0,)
) -> sliding.Window:
    """One number holds for every axis. `extra` is a transposed convolution's output padding."""
    lists = (np.broadcast_to(x, axes).tolist() for x in (kernel, stride, dilation, pad, extra))
    return [
        sliding.Slide(size, step, spacing, border, border - added)
        for size, step, spacing, border, added in zip(*lists, strict=True)
    ]
