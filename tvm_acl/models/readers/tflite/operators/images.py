"""Pooling, resizing, and moving an image's blocks. Images are NHWC."""

import functools
from collections.abc import Callable

import numpy as np
from tvm import relax
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement, sliding
from tvm_acl.models.readers.common.resize import Sampling, Stretch, resize
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.operators.products import window_over
from tvm_acl.models.readers.tflite.quantization import AS_STORED, dequantized, meaning_of, quantized
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import (
    Array,
    Value,
    dtype_of,
    is_constant,
    rank_of,
    shape_of,
    spelled,
)
from tvm_acl.models.rewrite.flow import Expr, Shape
from tvm_acl.models.rewrite.operators import BATCH_TO_SPACE, SPACE_TO_BATCH

_FIXED_ONE = 1 << 10


@reads("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D")
def pooling(node: Node) -> Value:
    """LiteRT pools a quantized tensor's integers as they are."""
    emit, is_quantized = node.emit, node.kind != "L2_POOL_2D" and meaning_of(node.output)
    x = dequantized(emit, node.stored(0), AS_STORED) if is_quantized else node.floats(0)
    kernel = node.option("filter_height"), node.option("filter_width")
    window = window_over(node, sliding.image_of(x, channels_last=True), kernel)
    pool = functools.partial(sliding.pool, emit, window=window, channels_last=True)
    if node.kind == "L2_POOL_2D":
        pooled = emit(R.sqrt, pool(emit(R.square, x), "mean"))
    else:
        pooled = pool(x, "max" if node.kind == "MAX_POOL_2D" else "mean")
    if not is_quantized:
        return node.result(node.activated(pooled))
    return node.clamped(quantized(emit, pooled, node.output, AS_STORED))


@reads("RESIZE_NEAREST_NEIGHBOR")
def nearest(node: Node) -> Value:
    how = Sampling(rounding="round_prefer_ceil" if node.option("align_corners") else "floor")
    return _resized(node, node.stored(0), how, _places_of_nearest)


@reads("RESIZE_BILINEAR")
def bilinear(node: Node) -> Value:
    both = node.option("align_corners") and node.option("half_pixel_centers")
    require(not both, "align_corners and half_pixel_centers exclude each other")
    is_fixed_point = node.tensor(0).dtype in ("int8", "int16")
    places = _places_in_fixed_point if is_fixed_point else _places_of_linear
    x = node.floats_in_result_scale(0) if meaning_of(node.output) else node.stored(0)
    return node.result(_resized(node, x, Sampling("linear"), places))


def _resized(
    node: Node, x: Value, how: Sampling, places: Callable[[Array, int, int, bool], Array]
) -> Value:
    """`places` has the result's indices, the source's span and the result's, and the centring."""
    wanted = node.integers(1, "size")
    require(rank_of(x) == 4 and len(wanted) == 2, f"it resizes {spelled(x)} to {list(wanted)}")
    stretches = {}
    for axis, count in enumerate(wanted, 1):
        node.emit.reserve([count], "int64")
        corners = int(node.option("align_corners") and count > 1)
        spans = shape_of(x)[axis] - corners, max(count - corners, 1)
        found = places(np.arange(count), *spans, bool(node.option("half_pixel_centers")))
        stretches[axis] = Stretch(count, places=found)
    return resize(node.emit, x, stretches, how)


def _places_of_nearest(steps: Array, source: int, result: int, centred: bool) -> Array:
    """In F32 and in LiteRT's order, which decide its ties."""
    return np.asarray((steps + 0.5 * centred).astype("float32") * np.float32(source / result))


def _places_of_linear(steps: Array, source: int, result: int, centred: bool) -> Array:
    return _places_of_nearest(steps, source, result, centred) - 0.5 * centred


def _places_in_fixed_point(steps: Array, source: int, result: int, centred: bool) -> Array:
    """For signed integers LiteRT rounds the stride to 10 bits, which shifts a wide image."""
    stride = (_FIXED_ONE * source + result // 2) // result
    offset = stride // 2 - _FIXED_ONE // 2 if centred else 0
    return np.asarray((steps * stride + offset) / _FIXED_ONE)


@reads("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_and_space(node: Node) -> Value:
    move = movement.depth_to_space if node.kind == "DEPTH_TO_SPACE" else movement.space_to_depth
    return move(node.emit, node.stored(0), node.option("block_size"), channels_last=True)


@reads("SPACE_TO_BATCH_ND")
def space_to_batch(node: Node) -> Value:
    emit, (block, ends) = node.emit, _blocks(node)
    batch, *image, channels = shape_of(node.stored(0))
    grid, rest = np.divmod(image + ends.sum(1), block)
    require(not rest.any(), f"its padded image has no whole blocks of {block.tolist()}")
    shape = (batch * int(block.prod()), *grid.tolist(), channels)
    if _has_a_layer(node):
        return _as_layer(node, SPACE_TO_BATCH, shape)
    zero = meaning.zero_points[0].item() if (meaning := meaning_of(node.output)) else 0
    x = movement.pad(emit, node.stored(0), [(0, 0), *ends.tolist(), (0, 0)], value=zero)
    x = movement.reshape(emit, x, (batch, *np.stack([grid, block], 1).flat, channels))
    return movement.reshape(emit, movement.transpose(emit, x, _blocks_first(len(block))), shape)


@reads("BATCH_TO_SPACE_ND")
def batch_to_space(node: Node) -> Value:
    emit, (block, ends) = node.emit, _blocks(node)
    count, *grid, channels = shape_of(node.stored(0))
    batch, rest = divmod(count, int(block.prod()))
    require(not rest, f"a batch of {count} has no whole blocks of {block.tolist()}")
    if _has_a_layer(node):
        shape = (batch, *(grid * block - ends.sum(1)).tolist(), channels)
        require(min(shape) > 0, f"its crops {ends.tolist()} leave nothing")
        return _as_layer(node, BATCH_TO_SPACE, shape)
    x = movement.reshape(emit, node.stored(0), (*block, batch, *grid, channels))
    x = movement.transpose(emit, x, np.argsort(_blocks_first(len(block))).tolist())
    x = movement.reshape(emit, x, (batch, *(grid * block), channels))
    return movement.pad(emit, x, [(0, 0), *(-ends).tolist(), (0, 0)])


def _blocks(node: Node) -> tuple[Array, Array]:
    """A block's size along each axis of the image, and the pads or crops at that axis's ends."""
    block, ends = node.integers(1, "block shape"), node.integers(2, "pads or crops")
    axes = rank_of(node.stored(0)) - 2
    require(
        axes in (1, 2) and (len(block), len(ends)) == (axes, 2 * axes),
        f"the block {list(block)} does not fit its input {spelled(node.stored(0))}",
    )
    require(min(block) > 0 and min(ends) >= 0, "its block is empty, or a pad or crop is negative")
    return np.array(block), np.reshape(ends, (axes, 2))


def _blocks_first(axes: int) -> list[int]:
    """From batch, pairs of grid and block, and channels, to blocks, batch, grid and channels."""
    return [*range(2, 2 * axes + 1, 2), 0, *range(1, 2 * axes + 2, 2)]


def _has_a_layer(node: Node) -> bool:
    is_real = node.output.dtype in ("float16", "float32") or meaning_of(node.output)
    return bool(is_real) and not is_constant(node.stored(0))


def _as_layer(node: Node, function: str, shape: Shape) -> Value:
    """Relax has no operator for these, so the rules know them by the name of a packed function."""
    block, ends = _blocks(node)

    def packed(x: Expr) -> Expr:
        lists = [relax.ShapeExpr(sizes.tolist()) for sizes in (block, *ends.T)]
        return R.call_dps_packed(function, (x, *lists), relax.TensorType(shape, dtype_of(x)))

    return node.result(node.emit(packed, node.floats_in_result_scale(0)))
