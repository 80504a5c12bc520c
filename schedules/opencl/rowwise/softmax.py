"""Softmax: a row belongs to one work-item, or to one work-group.

    maximum:    each work-item folds its vectors; the group folds those through local memory
    weights:    kept in registers if the row fits, and else computed again
    sum:        like the maximum
    result

The default does all that in one kernel, and reads a row that fits only once. `acl` is
CLSoftmaxLayer: one kernel up to the sum, which stores the weights, and one that normalises.
"""

import dataclasses
from dataclasses import dataclass

from tvm import s_tir, tirx

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.ops.blocks import partial_blocks
from tvm_acl.ops.classic import softmax_kernels
from tvm_acl.ops.indexing import Expr
from tvm_acl.ops.rowwise.softmax import BLOCKS, RowLayout, Softmax
from tvm_acl.schedules.opencl.steps import (
    bind_window,
    bind_work_items,
    gpu_of,
    inline,
    power_of_two_from,
    power_of_two_up_to,
)
from tvm_acl.schedules.schedule import Job, Schedule, Space
from tvm_acl.schedules.steps import Block, Loop, has_block, pack, vectorize_tile

_REGISTERS = 32
"""The elements of a row that one work-item can hold."""
_WARP = 32
_MANY_ROWS = 1024
"""Enough to occupy a large GPU with one small work-group for each."""
_LAST_FOLD = 16
"""The partial results that every work-item combines for itself."""


@dataclass(frozen=True)
class Knobs:
    sharers: int
    """The work-items that share a row. One needs no local memory."""
    lanes: int


def schedule_softmax(sch: s_tir.Schedule, op: Softmax, target: Target, knobs: Knobs) -> None:
    sch.compute_inline(BLOCKS.result)
    row, position = _by_row(sch, op, "dst")
    row = _bind_rows(sch, row, target, knobs)
    fits = op.rows().length <= _REGISTERS * knobs.sharers
    _deal(sch, position, knobs, fits)
    if not fits:
        inline(sch, BLOCKS.weights, BLOCKS.x)
    _reduce_row(sch, op, row, knobs, fits)


def schedule_acl(sch: s_tir.Schedule, op: Softmax, target: Target, __: object) -> None:
    knobs = _acl_knobs(op, target)
    inline(sch, BLOCKS.result, BLOCKS.weights, BLOCKS.x)
    (sum_row, _), (tmp_row, _) = _by_row(sch, op, BLOCKS.sum), _by_row(sch, op, BLOCKS.tmp)
    row = _bind_rows(sch, sch.merge(tmp_row, sum_row), target, knobs)
    one, position = (sch.get_loops(name)[-1] for name in (BLOCKS.sum, BLOCKS.tmp))
    _deal(sch, one, dataclasses.replace(knobs, lanes=1), False)
    _deal(sch, position, knobs, False)
    _reduce_row(sch, op, row, knobs, False)

    _, within = bind_window(sch, "dst", op.stages(target)[1].window, target)
    vectorize_tile(sch, within, softmax_kernels.NORM_STEP)


def _default_knobs(job: Job[Softmax]) -> Knobs:
    rows, gpu = job.op.rows(), gpu_of(job.target)
    lanes = min(4, power_of_two_up_to(rows.length)) if rows.inner == 1 else 1
    # Interleaved rows already give neighbouring work-items neighbouring elements.
    alone = rows.length <= _REGISTERS or (rows.inner > 1 and rows.count >= _MANY_ROWS)
    if gpu.family == "mali" or alone:
        return Knobs(1, lanes)
    share = _REGISTERS if rows.count >= _MANY_ROWS else lanes
    sharers = max(_WARP, power_of_two_from(ceil_div(rows.length, share)))
    most = power_of_two_up_to(gpu.work_items)
    streams = rows.length > _REGISTERS * most and lanes > 1  # so keep more loads in flight
    return Knobs(min(sharers, most), 2 * lanes if streams else lanes)


def _space(job: Job[Softmax]) -> Space:
    default, most = _default_knobs(job), gpu_of(job.target).work_items
    sharers = [n for n in (default.sharers, 32, 64, 128, 256, 16, 1) if n <= most]
    lanes = [default.lanes, 4, 8, 2, 1]
    return {"sharers": [*dict.fromkeys(sharers)], "lanes": [*dict.fromkeys(lanes)]}


def _acl_knobs(op: Softmax, target: Target) -> Knobs:
    grid = min(softmax_kernels.GRID, power_of_two_up_to(gpu_of(target).work_items))
    if op.rows().length >= softmax_kernels.LONG_ROW:
        return Knobs(grid, softmax_kernels.PARALLEL_STEP)
    return Knobs(1, softmax_kernels.SERIAL_STEP)


def _layout(op: Softmax, target: Target, knobs: Knobs) -> RowLayout:
    require(
        all(n > 0 and n.bit_count() == 1 for n in (knobs.sharers, knobs.lanes))
        and knobs.lanes <= 8,
        f"knobs sharers and lanes must be powers of two, with lanes up to 8; not {knobs}",
    )
    widths = [knobs.sharers * knobs.lanes]
    while widths[-1] > _LAST_FOLD:
        widths.append(max(_LAST_FOLD, widths[-1] // 8))
    return RowLayout(max_widths=tuple(widths), sum_widths=tuple(widths))


def _acl_layout(op: Softmax, target: Target, _: object) -> RowLayout:
    return dataclasses.replace(_layout(op, target, _acl_knobs(op, target)), classic=target)


def _by_row(sch: s_tir.Schedule, op: Softmax, block: str) -> tuple[Loop, Loop]:
    """For a block with the shape of `src`: the loop over rows, and the loop along one."""
    rows, rank = op.rows(), len(sch.get_loops(block))
    ones = [0] * (len(op.src.shape) - rank)

    def by_row(*indices: Expr) -> tuple[Expr, ...]:
        row, position, _ = rows.place(*[*ones, *indices][-len(op.src.shape) :])
        return tirx.convert(row), tirx.convert(position)

    sch.transform_block_layout(block, tirx.IndexMap.from_func(by_row, rank, index_dtype="int32"))
    row, position = sch.get_loops(block)
    return row, position


def _bind_rows(sch: s_tir.Schedule, row: Loop, target: Target, knobs: Knobs) -> Loop:
    if knobs.sharers == 1:
        return bind_work_items(sch, [row], target)
    sch.bind(row, "blockIdx.x")
    return row


def _deal(sch: s_tir.Schedule, loop: Loop, knobs: Knobs, unroll: bool) -> Loop:
    """Give the vectors of a loop to the work-items of a row in turn. Returns the lanes' loop."""
    turn, item, lane = sch.split(loop, [None, knobs.sharers, knobs.lanes])
    sch.reorder(item, turn)
    if knobs.sharers > 1:
        sch.bind(item, "threadIdx.x")
    if unroll:
        sch.unroll(turn)
    sch.vectorize(lane)
    return lane


def _reduce_row(sch: s_tir.Schedule, op: Softmax, row: Loop, knobs: Knobs, fits: bool) -> None:
    """Bring every stage that is left under the loop `row`, last first."""
    _each_for_itself(sch, row, BLOCKS.normaliser)
    _fold(sch, BLOCKS.total, row, knobs, fits)
    if fits:
        _hold(sch, BLOCKS.weights, row, knobs)
    _each_for_itself(sch, row, BLOCKS.max)
    _fold(sch, BLOCKS.top, row, knobs, fits)
    if fits:
        _hold(sch, BLOCKS.x, row, knobs)


def _each_for_itself(sch: s_tir.Schedule, row: Loop, name: str) -> None:
    if has_block(sch, name):
        sch.set_scope(name, 0, "local")
        pack(sch, name, row)


def _hold(sch: s_tir.Schedule, name: str, row: Loop, knobs: Knobs) -> None:
    """Each work-item keeps its own elements of a stage."""
    width, lanes = knobs.sharers * knobs.lanes, knobs.lanes
    sch.set_scope(name, 0, "local")
    _, position, one = pack(sch, name, row)
    sch.reorder(one, position)
    _deal(sch, position, knobs, True)
    sch.transform_layout(
        name,
        ("write", 0),
        lambda g, k, i: (g, i, k % width // lanes, k // width, k % lanes),
        assume_injective_transform=True,
    )


def _fold(sch: s_tir.Schedule, name: str, row: Loop, knobs: Knobs, unroll: bool) -> None:
    """The stages of `Rows.reduce`: loops within a work-item, then narrowings across the group."""
    stages = [sch.get_sblock(block) for block in partial_blocks(sch.mod, name)]
    levels = [block for block in stages if sch.get(block).init is not None]
    _each_for_itself(sch, row, name)
    scope = "shared" if knobs.sharers > 1 else "local"
    for block in stages[: len(levels) - 1 : -1]:
        sch.set_scope(block, 0, scope)
        _deal_partials(sch, block, row, dataclasses.replace(knobs, lanes=1))

    sch.set_scope(levels[-1], 0, scope)
    _deal_partials(sch, sch.cache_write(levels[-1], 0, "local"), row, knobs)
    home = row
    for block in levels[::-1]:
        sch.set_scope(block, 0, "local")
        *_, lane, one, k = pack(sch, block, home)
        sch.reorder(one, lane)
        if home is row:
            lane = _deal(sch, lane, knobs, False)
        else:
            sch.vectorize(lane)
        sch.reorder(k, lane)
        if unroll:
            sch.unroll(k)
        home = k


def _deal_partials(sch: s_tir.Schedule, block: Block, row: Loop, knobs: Knobs) -> None:
    *_, partial, one = pack(sch, block, row)
    sch.reorder(one, partial)
    _deal(sch, partial, knobs, True)


DEFAULT = Schedule("default", schedule_softmax, _default_knobs, _space, _layout)
ACL = Schedule("acl", schedule_acl, layout=_acl_layout)
