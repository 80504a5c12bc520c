"""The loops of SpaceToBatch and BatchToSpace, as every target first arranges them."""

from typing import NamedTuple

from tvm import s_tir

from tvm_acl.ops.movement.batch_to_space import BatchToSpace
from tvm_acl.ops.movement.space_batch import SpaceBatch
from tvm_acl.ops.movement.space_to_batch import SpaceToBatch
from tvm_acl.ops.sliding.spatial import image_of
from tvm_acl.schedules.common.reshaping import last_loops
from tvm_acl.schedules.steps import Block, Loop


class Grid(NamedTuple):
    """Over the image `n`, the block `(y, x)`, the place `(py, px)` in it, and the channel `c`."""

    n: Loop
    y: Loop
    py: Loop
    x: Loop
    px: Loop
    c: Loop


def grid_of_batch(sch: s_tir.Schedule, op: SpaceToBatch, block: Block) -> Grid:
    """If the block is not known until run time, all its places count as rows."""
    space = image_of(op.src)
    images, y, x, c = space.coordinates(*last_loops(sch, block, 4))
    columns = op.possible_blocks[0][1] if len(op.possible_blocks) == 1 else 1
    py, px, n = sch.split(images, [None, columns, space.batch])
    return Grid(n, y, py, x, px, c)


def grid_of_space(sch: s_tir.Schedule, op: BatchToSpace, block: Block) -> Grid:
    """The blocks start at the corner of `dst`, whatever is cropped."""
    n, rows, columns, c = op.dst_image.coordinates(*last_loops(sch, block, 4))
    y, py = sch.split(rows, [None, op.known_block[0]])
    x, px = sch.split(columns, [None, op.known_block[1]])
    return Grid(n, y, py, x, px, c)


def source_order(sch: s_tir.Schedule, op: BatchToSpace, block: Block) -> list[Loop]:
    """BatchToSpace's window: a step for each element of `src`, less those that are cropped."""
    grid = grid_of_space(sch, op, block)
    loops = [grid.py, grid.px, *op.dst_image.index(grid.n, grid.y, grid.x, grid.c)]
    sch.reorder(*loops)
    return loops


def pixel_bytes(op: SpaceBatch) -> int:
    """Those that are neighbours in both tensors: all channels in NHWC, one element in NCHW."""
    return op.src.dtype.size * (op.src.shape[-1] if op.src.layout == "NHWC" else 1)
