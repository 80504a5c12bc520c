"""Reading an image through a sliding window, for operators that keep channels apart."""

import math
from collections.abc import Sequence

from tvm import te, tirx

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.errors import require
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops.blocks import partial_names
from tvm_acl.ops.indexing import Element, Expr, guarded, stage
from tvm_acl.ops.sliding.spatial import Image, Sliding

PRODUCTS_IN_TURN, PIXELS_IN_TURN = 1024, 64
"""The most floats that are added one after another. In a flat image, all round the same way."""


def require_layout(image: Image, **tensors: TensorInfo) -> None:
    for name, info in tensors.items():
        require(
            info.layout in (None, image.layout),
            f"src is {image.layout}, but {name} is {info.layout}",
        )


def tap_axes(rows: int, columns: int) -> list[Expr]:
    return [te.reduce_axis((0, rows), "ky"), te.reduce_axis((0, columns), "kx")]


def under(sliding: Sliding, position: Sequence[Expr], tap: Sequence[Expr]) -> list[Expr]:
    """The `(y, x)` of the image that lies under a tap. It may be in the border."""
    return [
        position[a] * sliding.stride[a] + tap[a] * sliding.dilation[a] - sliding.pad[a][0]
        for a in (0, 1)
    ]


def within(index: Expr, size: int) -> Expr:
    """`0 <= index < size`, in a form for which lowering cuts no loop in pieces."""
    return tirx.EQ(index // size, 0)


def bordered(image: Image, sliding: Sliding, element: Element, border: float) -> Element:
    """`element(n, y, x, c)`, or `border` outside the image. Only edges in reach are tested."""
    sizes = image.height, image.width

    def read(n: Expr, y: Expr, x: Expr, c: Expr) -> Expr:
        inside = []
        for index, size, (before, _), reach in zip(
            (y, x), sizes, sliding.pad, sliding.reach, strict=True
        ):
            inside += [before == 0 or index >= 0, reach <= before + size or index < size]
        return guarded(inside, element(n, y, x, c), border)

    return read


def image_stage(name: str, image: Image, element: Element) -> Element:
    """A stage in the image's layout, defined and read by `(n, y, x, c)`."""
    tensor = image_tensor(name, image, element, image.shape())
    return lambda *place: tensor(*image.index(*place))


def image_tensor(name: str, image: Image, element: Element, shape: Sequence[int]) -> te.Tensor:
    """`shape` is the image's, give or take leading 1s."""
    return stage(name, shape, lambda *indices: element(*image.coordinates(*indices)), rank=4)


def window_sum(
    name: str, image: Image, kernel: Sequence[int], term: Element, in_turn: int | None
) -> Element:
    """The stage `name`: the sum of `term(n, y, x, c, ky, kx)` over the taps of a kernel.

    A window of more taps than `in_turn` is summed block by block, and the blocks likewise, in the
    stages of `partial_names`. Rounding errors then grow with the logarithm of its area.
    """
    names = partial_names(name)
    while in_turn and math.prod(kernel) > in_turn:
        kernel, term = _block_sums(next(names), image, kernel, term, in_turn)
    taps = tap_axes(*kernel)
    return image_stage(name, image, lambda *place: te.sum(term(*place, *taps), taps))


def _block_sums(
    name: str, image: Image, kernel: Sequence[int], term: Element, in_turn: int
) -> tuple[Sequence[int], Element]:
    """The grid of blocks, and their sums as the terms of a kernel of that size."""
    height, width = kernel
    across = ceil_div(width, in_turn)
    columns = ceil_div(width, across)
    down = ceil_div(height, in_turn // columns)
    rows = ceil_div(height, down)
    taps = tap_axes(rows, columns)

    def element(block_y: Expr, block_x: Expr, *indices: Expr) -> Expr:
        ky, kx = block_y * rows + taps[0], block_x * columns + taps[1]
        inside = [down * rows == height or ky < height, across * columns == width or kx < width]
        return te.sum(guarded(inside, term(*image.coordinates(*indices), ky, kx)), taps)

    sums = stage(name, (down, across, *image.shape()), element)
    return (down, across), lambda n, y, x, c, *block: sums(*block, *image.index(n, y, x, c))
