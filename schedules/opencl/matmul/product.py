"""The schedule of the GEMM core, in two families.

Both keep a tile of sums in each work-item's registers, and walk the depth a few elements at a time.

    on a Mali:                              on a GPU with local memory:
        for each step of depth:                 for each step of depth:
            load my rows, as vectors                fetch the group's rows and columns together
            load my columns, as vectors             for each term of that depth:
            multiply                                    read my rows and my columns
                                                        multiply

A Mali's local memory is the same cached DRAM as the rest, so copying into it gains nothing.

Tiles are always whole, and the depth is filled up with zeros. Only the fetches and the final stores
meet the edges. A convolution's rows are gathered straight from the image: no im2col is stored.
"""

import numpy as np
from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.indexing import Expr
from tvm_acl.ops.matmul.layout import Tiling
from tvm_acl.ops.matmul.product import BLOCKS, ProductBlocks, ProductOperator
from tvm_acl.ops.sliding.image_copy import ConvolutionBlocks
from tvm_acl.schedules.opencl.matmul import product_knobs
from tvm_acl.schedules.opencl.matmul.product_knobs import DOT, LANES, ProductKnobs
from tvm_acl.schedules.opencl.steps import (
    DOT_PRODUCT,
    PREFETCH,
    VECTOR_BYTES,
    gpu_of,
    inline,
    map_elements,
    power_of_two_up_to,
)
from tvm_acl.schedules.schedule import Schedule
from tvm_acl.schedules.steps import Block, Loop, extent, pack, vectorize_tile

_BANKS = 32


def schedule_product(
    sch: s_tir.Schedule, op: ProductOperator, target: Target, knobs: ProductKnobs
) -> None:
    tiling = product_knobs.tiling_of(op, target, knobs)
    sch.reverse_compute_inline("dst")
    inline(sch, ConvolutionBlocks.named().image, BLOCKS.origin, BLOCKS.started, BLOCKS.scaled)
    _prepare_offsets(sch, target)
    _arrange_rhs(sch, tiling)

    step, chunk, term = _sum_in_registers(sch, _bind_tiles(sch, tiling, knobs), tiling, knobs)

    lhs, rhs = sch.get_sblock(BLOCKS.lhs), sch.get_sblock(BLOCKS.rhs)
    if knobs.pack_rhs:
        map_elements(sch, rhs, target)
        rhs = _copy_of(sch, BLOCKS.rhs, "global")
    for operand in (lhs, rhs):
        sch.set_scope(operand, 0, "shared" if knobs.local_memory else "local")
    if knobs.local_memory:
        _transpose_lhs(sch, tiling)
        for name in (BLOCKS.lhs, BLOCKS.rhs):
            _load_term(sch, _copy_of(sch, name, "local"), term, tiling)
        _fetch_lhs(sch, lhs, step, tiling, knobs)
        _fetch_rhs(sch, rhs, step, tiling, knobs)
        if knobs.prefetch and extent(sch, step) > 1:
            sch.annotate(step, PREFETCH, 1)
    else:
        vectorize_tile(sch, pack(sch, lhs, chunk), _lanes(tiling))
        _load_term(sch, rhs, term, tiling)

    sch.decompose_reduction(BLOCKS.product, step)
    if tiling.depth_block:
        sch.decompose_reduction(BLOCKS.total, sch.get_loops(BLOCKS.total)[3])


DEFAULT = Schedule(
    "default",
    schedule_product,
    knobs=product_knobs.default_knobs,
    space=product_knobs.knob_space,
    layout=product_knobs.tiling_of,
)


def _word(tiling: Tiling) -> int:
    """The elements of depth that one multiplication takes."""
    return DOT if tiling.lhs_type == "int8" else 1


def _lanes(tiling: Tiling) -> int:
    """Of a vector of either operand."""
    return VECTOR_BYTES // np.dtype(tiling.lhs_type).itemsize


def _prepare_offsets(sch: s_tir.Schedule, target: Target) -> None:
    """Kernels for what zero points and per-channel scales call for. Those of constants run once."""
    blocks = ProductBlocks.within(sch.mod)
    for name, abreast in ((blocks.column_sums, 32), (blocks.row_sums, 4)):
        if name:
            _sum_apart(sch, name, abreast, target)
    if blocks.start:
        map_elements(sch, blocks.start, target)
    inline(sch, *BLOCKS.by_column.values())


def _sum_apart(sch: s_tir.Schedule, block: str, abreast: int, target: Target) -> None:
    """With local memory, a work-group makes `abreast` sums, and several work-items share each."""
    gpu = gpu_of(target)
    sharers = power_of_two_up_to(gpu.work_items // abreast)
    if gpu.family == "mali" or sharers == 1:
        map_elements(sch, block, target)
        return
    batch, index, segment, k = sch.get_loops(block)
    group, which = sch.split(sch.fuse(batch, index), [None, abreast])
    turn, sharer = sch.split(k, [None, sharers])
    sch.reorder(sharer, segment, turn)
    sch.bind(group, "blockIdx.x")
    # Neighbours along x should read neighbouring bytes.
    for loop, axis in zip(
        (which, sharer), "xy" if block == BLOCKS.column_sums else "yx", strict=True
    ):
        sch.bind(loop, f"threadIdx.{axis}")


def _arrange_rhs(sch: s_tir.Schedule, tiling: Tiling) -> None:
    """Put side by side the columns, each with the depth that one multiplication takes."""
    word, unit = _word(tiling), tiling.unit.columns

    def order(b: Expr, q: Expr, s: Expr, u: Expr, j: Expr, d: Expr) -> tuple[Expr, ...]:
        return b, q, s, u, d // word, j // unit, j % unit, d % word

    sch.transform_layout(BLOCKS.rhs, ("write", 0), order)
    sch.transform_block_layout(BLOCKS.rhs, order)


def _bind_tiles(sch: s_tir.Schedule, tiling: Tiling, knobs: ProductKnobs) -> Loop:
    """Give each work-item its part of the result. Returns the loop over the definition's tiles."""
    batch, *axes = sch.get_loops(BLOCKS.result)
    parts = []
    for axis, tile, unit, items in zip(axes, knobs.tile, tiling.unit, knobs.group, strict=False):
        if knobs.local_memory:
            run = unit // items
            group, repeat, item, within = sch.split(axis, [None, tile // run, items, run])
        else:
            group, item, repeat, within = sch.split(axis, [None, items, tile // unit, unit])
        parts.append((group, item, repeat, within))
    groups, (y, x), repeats, withins = zip(*parts, strict=True)
    sch.reorder(*groups, y, x, *repeats, *withins)
    group = sch.fuse(batch, *groups)
    sch.bind(group, "blockIdx.x")
    _bind_items(sch, y, x)
    vectorize_tile(sch, [*repeats, *withins], VECTOR_BYTES)
    return group if knobs.local_memory else x


def _bind_items(sch: s_tir.Schedule, y: Loop, x: Loop) -> None:
    sch.bind(y, "threadIdx.y")
    sch.bind(x, "threadIdx.x")


def _sum_in_registers(
    sch: s_tir.Schedule, home: Loop, tiling: Tiling, knobs: ProductKnobs
) -> list[Loop]:
    """Put the depth outside the tile. Returns the loops of steps, of vectors, and of terms."""
    sch.set_scope(BLOCKS.product, 0, "local")
    if tiling.depth_block:  # a long sum is added up block by block, in F32
        sch.set_scope(BLOCKS.total, 0, "local")
        *outer, segment, block = pack(sch, BLOCKS.total, home)
        outer = _own_sums(sch, outer, knobs)
        sch.reorder(segment, block, *outer)
        vectorize_tile(sch, outer, VECTOR_BYTES)
        *tile, step, d = pack(sch, BLOCKS.product, block)
    else:
        *tile, segment, unit, d = pack(sch, BLOCKS.product, home)
        step = sch.fuse(segment, unit)
        tile = _own_sums(sch, tile, knobs)
    word = _word(tiling)
    chunk, term, dot = sch.split(d, [None, min(_lanes(tiling), tiling.unit.depth) // word, word])
    sch.reorder(step, chunk, term, *tile, dot)
    if word == 1:
        sch.reorder(dot, *tile)
        vectorize_tile(sch, [chunk, term, *tile], VECTOR_BYTES)
    else:
        for loop in (chunk, term, *tile):
            sch.unroll(loop)
        sch.annotate(dot, DOT_PRODUCT, 1)
    return [step, chunk, term]


def _own_sums(sch: s_tir.Schedule, tile: list[Loop], knobs: ProductKnobs) -> list[Loop]:
    """Deal a work-group's tile out to its work-items. Returns the loops that each is left with."""
    if not knobs.local_memory:
        return tile
    *outer, r, c = tile
    (y, r), (x, c) = (
        sch.split(n, [size, None]) for n, size in zip((r, c), knobs.group, strict=True)
    )
    sch.reorder(y, x, *outer, r, c)
    _bind_items(sch, y, x)
    return [*outer, r, c]


def _copy_of(sch: s_tir.Schedule, operand: str, scope: str) -> Block:
    """A new stage between an operand and the product."""
    names = [region.source.name for region in sch.get(sch.get_sblock(BLOCKS.product)).reads]
    index = next(n for n, name in enumerate(names) if name.startswith(operand))
    return sch.cache_read(BLOCKS.product, index, scope)


def _transpose_lhs(sch: s_tir.Schedule, tiling: Tiling) -> None:
    """Put the rows side by side, like the columns. A gap after each run of them spreads the
    fetch's stores over the banks of local memory."""
    word = _word(tiling)
    sch.transform_layout(
        BLOCKS.lhs,
        ("write", 0),
        lambda b, p, s, u, i, g, r, d: (b, p, s, u, g, d // word, i, r, d % word),
    )
    sch.storage_align(BLOCKS.lhs, 0, axis=5, factor=_BANKS * word, offset=LANES * word)


def _load_term(sch: s_tir.Schedule, block: Block, term: Loop, tiling: Tiling) -> None:
    """Into registers: what one multiplication takes of each of a work-item's rows, or columns."""
    *outer, side_by_side, word = pack(sch, block, term)
    vectorize_tile(sch, [*outer, sch.fuse(side_by_side, word)], _lanes(tiling))


def _fetch_lhs(
    sch: s_tir.Schedule, block: Block, step: Loop, tiling: Tiling, knobs: ProductKnobs
) -> None:
    """Neighbours read 64 bytes along a row. More would have their stores meet in a bank."""
    *rows, d = pack(sch, block, step)
    runs, run = sch.split(d, [None, min(extent(sch, d), _BANKS // 2 * _word(tiling))])
    sch.reorder(runs, *rows)
    _fetch_together(sch, [runs, *rows, run], LANES, knobs)


def _fetch_rhs(
    sch: s_tir.Schedule, block: Block, step: Loop, tiling: Tiling, knobs: ProductKnobs
) -> None:
    *outer, columns, word = pack(sch, block, step)
    _fetch_together(sch, [*outer, sch.fuse(columns, word)], _lanes(tiling), knobs)


def _fetch_together(
    sch: s_tir.Schedule, loops: list[Loop], lanes: int, knobs: ProductKnobs
) -> None:
    """Deal a copy out to the work-items, in vectors along its last loop."""
    *outer, run = loops
    along, lane = sch.split(run, [None, min(lanes, extent(sch, run))])
    turn, y, x = sch.split(sch.fuse(*outer, along), [None, *knobs.group])
    _bind_items(sch, y, x)
    vectorize_tile(sch, [turn, lane], lanes)
