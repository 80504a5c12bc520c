"""Convolutions and pooling."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal

from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import indexing, movement, reductions, sliding
from tvm_acl.models.readers.common.arithmetic import (
    cast,
    widened,
)
from tvm_acl.models.readers.common.sliding import Slide, image_of
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.onnx.node import Ints, reads
from tvm_acl.models.readers.values import (
    Value,
    dtype_of,
    integers,
    rank_of,
    shape_of,
)
from tvm_acl.models.rewrite.flow import Shape

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""]


def window_of(
    image: Shape, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: AutoPad
) -> list[Slide]:
    """An empty attribute has its default."""
    count = len(image)
    ones = [1] * count
    pads = pads if pads and auto_pad in ("NOTSET", "") else [0, 0] * count
    columns = kernel, strides or ones, dilations or ones, pads[:count], pads[count:]
    require(
        all(len(column) == count for column in columns),
        f"its kernel, strides, dilations and pads are not all for images of {count} axes",
    )
    window = list(map(Slide, *columns))
    if not auto_pad.startswith("SAME"):
        return window
    return [x.same(size, auto_pad == "SAME_LOWER") for x, size in zip(window, image, strict=True)]


@reads("Conv", limits="Images of up to 3 axes.")
def conv(
    emit: Emitter,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    kernel = kernel_shape or image_of(weights)
    window = window_of(image_of(x), kernel, strides, dilations, pads, auto_pad)
    return sliding.convolve(emit, x, weights, bias, window, group)


@reads("ConvTranspose", limits="Images of up to 3 axes.")
def conv_transpose(
    emit: Emitter,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    image, kernel = image_of(x), kernel_shape or image_of(weights)
    given = window_of(
        image, kernel, strides, dilations, pads, "VALID" if auto_pad == "VALID" else ""
    )
    extras, window = output_padding or [0] * len(image), []
    for axis, (slide, size, extra) in enumerate(zip(given, image, extras, strict=True)):
        whole = slide.spread(size) + extra
        if output_shape:
            total = whole - output_shape[axis - len(image)]
            slide = slide.padded(max(total, 0), lower=auto_pad != "SAME_UPPER")
            extra -= min(total, 0)
        elif auto_pad.startswith("SAME"):
            slide = slide.padded(max(whole - size * slide.stride, 0), auto_pad == "SAME_LOWER")
        window.append(dataclasses.replace(slide, after=slide.after - extra))
    return sliding.convolve_transposed(emit, x, weights, bias, window, group)


@reads("MaxPool", limits="Without its indices.")
def max_pool(
    emit: Emitter,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    storage_order: int = 0,
    strides: Ints = (),
) -> Value:
    window = window_of(image_of(x), kernel_shape, strides, dilations, pads, auto_pad)
    return sliding.pool(emit, x, "max", window, ceil_mode=bool(ceil_mode))


@reads("AveragePool", limits="A dilated kernel that counts pads may not overhang them.")
def average_pool(
    emit: Emitter,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = window_of(image_of(x), kernel_shape, strides, dilations, pads, auto_pad)
    if ceil_mode and count_include_pad and max(dilations, default=1) > 1:
        # ONNX's own tests count the overhang here, and ONNX Runtime does not.
        require(
            all(s.steps(n, True) == s.steps(n) for s, n in zip(window, image_of(x), strict=True)),
            "with dilations, count_include_pad=1 and ceil_mode=1, runtimes disagree on its result",
        )
    return sliding.pool(
        emit, x, "mean", window, ceil_mode=bool(ceil_mode), count_pads=bool(count_include_pad)
    )


@reads("LpPool")
def lp_pool(
    emit: Emitter,
    x: Value,
    *,
    kernel_shape: Ints,
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    p: float = 2,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    window = window_of(image_of(x), kernel_shape, strides, dilations, pads, auto_pad)
    return _norm(
        emit, x, p, lambda x: sliding.pool(emit, x, "sum", window, ceil_mode=bool(ceil_mode))
    )


@reads("GlobalAveragePool")
def global_average_pool(emit: Emitter, x: Value) -> Value:
    return reductions.reduce(emit, x, "mean", range(2, rank_of(x)), keepdims=True)


@reads("GlobalMaxPool")
def global_max_pool(emit: Emitter, x: Value) -> Value:
    if rank_of(x) == 4:
        return sliding.pool(emit, x, "max", [Slide(size) for size in image_of(x)])
    return reductions.reduce(emit, x, "max", range(2, rank_of(x)), keepdims=True)


@reads("GlobalLpPool")
def global_lp_pool(emit: Emitter, x: Value, *, p: float = 2) -> Value:
    return _norm(
        emit, x, p, lambda x: reductions.reduce(emit, x, "sum", range(2, rank_of(x)), True)
    )


def _norm(emit: Emitter, x: Value, p: float, total: Callable[[Value], Value]) -> Value:
    require(p > 0, f"p={p} is not positive")
    sums = total(emit(R.power, emit(R.abs, widened(emit, x)), p))
    return cast(emit, emit(R.power, sums, 1 / p), dtype_of(x))


@reads("MaxUnpool")
def max_unpool(
    emit: Emitter,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    """Each index counts through the whole of the result."""
    window = window_of(image_of(x), kernel_shape, strides, (), pads, "NOTSET")
    image = [
        s.spread(size) - s.before - s.after for s, size in zip(window, image_of(x), strict=True)
    ]
    shape = (*shape_of(x)[:2], *image) if output_shape is None else integers(output_shape, "shape")
    zeros = emit.full([math.prod(shape)], 0, dtype_of(x))
    places, values = (movement.reshape(emit, y, (-1,)) for y in (indices, x))
    return movement.reshape(emit, indexing.scatter_elements(emit, zeros, places, values, 0), shape)
