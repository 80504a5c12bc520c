"""Softmax on a CPU.

A few rows at a time go through three passes while they are in cache: the maximum, the weights and
their sum, and the normalisation. Vectors run along a row. Where rows are too short for that, or
interleave in memory, each lane has a row of its own instead, and nothing is reduced across lanes.

Integer weights are looked up one by one, which leaves the vector pipes to the other two passes.
"""

import dataclasses
from dataclasses import dataclass

from tvm import s_tir

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.ops.blocks import partial_blocks
from tvm_acl.ops.rowwise.softmax import BLOCKS, RowLayout, Softmax, SoftmaxBlocks
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.schedule import Job, Schedule, Space
from tvm_acl.schedules.steps import Loop, extent, pack, share_outer, vectorize_tile

_TILE = 1024
"""Elements in flight: enough short rows to hide the latency of each one's reductions."""


@dataclass(frozen=True)
class Knobs:
    across: bool
    """Does each lane have a row of its own?"""
    rows: int
    """The rows that go through each pass together."""
    unroll: int
    """The vectors in each iteration of a pass."""


def _defaults(job: Job[Softmax]) -> Knobs:
    rows, lanes = job.op.rows(), isa_of(job.target).lanes("float32")
    interleaved = rows.inner >= lanes
    across = interleaved or (rows.length < 2 * lanes and rows.count >= lanes)
    if across:
        return Knobs(True, min(4 * lanes, rows.count), 4)
    fitting = min(_TILE // rows.length, 16, ceil_div(rows.count, job.threads))
    return Knobs(False, 1 << max(fitting, 1).bit_length() - 1, 4)


def _space(job: Job[Softmax]) -> Space:
    rows = [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= job.op.rows().count]
    return {"across": (False, True), "rows": rows, "unroll": (4, 8, 2, 1)}


def _layout(op: Softmax, target: Target, knobs: Knobs) -> RowLayout:
    require(1 <= knobs.rows <= 256, f"knob rows must be from 1 to 256, not {knobs.rows}")
    require(knobs.unroll in (1, 2, 4, 8), f"knob unroll must be 1, 2, 4 or 8, not {knobs.unroll}")
    rows, isa = op.rows(), isa_of(target)
    if knobs.across:
        return RowLayout(rows.inner if rows.inner >= isa.lanes("float32") else rows.count)

    def widths(lanes: int) -> tuple[int, ...]:
        while lanes > rows.length:
            lanes //= 2
        several = rows.length >= 4 * lanes * knobs.unroll and knobs.unroll > 1
        halves = [lanes >> n for n in range(lanes.bit_length() - 1)]
        return (lanes * knobs.unroll, *halves) if several else tuple(halves)

    if op.src.dtype.is_float:
        return RowLayout(
            1, widths(isa.lanes("float32")), widths(isa.lanes("float32")), overlap=True
        )
    return RowLayout(1, widths(isa.lanes(op.src.dtype.storage)), overlap=True)


class _Passes:
    """Places stages in a loop over rows, last stage first."""

    def __init__(self, sch: s_tir.Schedule, op: Softmax, target: Target, knobs: Knobs) -> None:
        self.sch, self.op, self.knobs = sch, op, knobs
        self.float = op.src.dtype.is_float
        self.lanes = isa_of(target).lanes("float32" if self.float else op.src.dtype.storage)

    def tile(self, block: str) -> Loop:
        """Split the rows of a block into tiles, and return the loop over those."""
        sch = self.sch
        group, *position, row = sch.get_loops(block)
        if self.knobs.across:
            tile, row = sch.split(row, [None, min(self.knobs.rows, extent(sch, row))])
            sch.reorder(tile, *position, row)
            share_outer(sch, [group, tile])
            return tile
        tile, _ = sch.split(group, [None, min(self.knobs.rows, extent(sch, group))])
        sch.parallel(tile)
        return tile

    def elementwise(self, block: str, unroll: int) -> None:
        *_, position, row = self.sch.get_loops(block)
        if self.knobs.across:
            self.vectors(row, unroll)
        else:
            self.sch.reorder(row, position)
            self.vectors(position, unroll)

    def vectors(self, loop: Loop, unroll: int) -> None:
        step = self.lanes * unroll
        if extent(self.sch, loop) >= 2 * step:
            loop = self.sch.split(loop, [None, step])[1]
        vectorize_tile(self.sch, [loop], self.lanes)

    def reduction(self, name: str, tile: Loop) -> None:
        group, row = pack(self.sch, name, tile)
        if self.knobs.across:
            vectorize_tile(self.sch, [row], self.lanes)
        self.partial_results(name, tile if self.knobs.across else group)

    def partial_results(self, name: str, home: Loop) -> None:
        """They stay in registers."""
        sch = self.sch
        for block in reversed(partial_blocks(sch.mod, name)):
            _, chunk, partial, row, *depth = pack(sch, block, home)
            outer, vector = (partial, row) if self.knobs.across else (row, partial)
            sch.reorder(chunk, *depth, outer, vector)
            vectorize_tile(sch, [vector], self.lanes)
            if depth:
                if extent(sch, depth[0]) <= 8:
                    sch.unroll(depth[0])
                sch.decompose_reduction(block, depth[0])

    def lookups(self, tile: Loop) -> None:
        """Each weight joins its row's total on its way from the table."""
        sch = self.sch
        (running,) = partial_blocks(sch.mod, BLOCKS.total)
        sch.compute_inline(BLOCKS.total)
        sch.compute_at(running, tile, preserve_unit_loops=True)
        _, position, row = pack(sch, BLOCKS.weights, tile)
        sch.reorder(row, position)
        sch.reverse_compute_at(running, position)
        if extent(sch, position) > 32:
            position, unrolled = sch.split(position, [None, 4 * self.knobs.unroll])
            sch.unroll(unrolled)
        else:
            sch.unroll(position)
        sch.decompose_reduction(running, position)

    def normalise(self) -> Loop:
        """The second and third passes. Returns their loop over tiles."""
        sch = self.sch
        sch.compute_inline(BLOCKS.x)
        sch.reverse_compute_inline("dst")
        tile = self.tile(BLOCKS.result)
        self.elementwise(BLOCKS.result, self.knobs.unroll if self.float else 1)
        if SoftmaxBlocks.within(sch.mod).tmp:
            pack(sch, BLOCKS.tmp, tile)
            self.elementwise(BLOCKS.tmp, 1)
        group, row = pack(sch, BLOCKS.normaliser, tile)
        if self.float:
            if not self.knobs.across:
                sch.reorder(row, group)
            self.vectors(row if self.knobs.across else group, 1)
            self.reduction(BLOCKS.total, tile)
            pack(sch, BLOCKS.weights, tile)
            self.elementwise(BLOCKS.weights, self.knobs.unroll)
        else:
            self.lookups(tile)
        return tile


def _fused(sch: s_tir.Schedule, op: Softmax, target: Target, knobs: Knobs) -> None:
    passes = _Passes(sch, op, target, knobs)
    passes.reduction(BLOCKS.top, passes.normalise())


def _classic(sch: s_tir.Schedule, op: Softmax, target: Target, _: object) -> None:
    """ACL's two kernels, a row for each step: every maximum first, then the rest through `tmp`."""
    passes = _Passes(sch, op, target, _ROW_BY_ROW)
    passes.normalise()
    sch.reverse_compute_inline(BLOCKS.max)
    row, _ = sch.get_loops(BLOCKS.top)
    sch.parallel(row)
    passes.partial_results(BLOCKS.top, row)


def _classic_layout(op: Softmax, target: Target, _: object) -> RowLayout:
    return dataclasses.replace(_layout(op, target, _ROW_BY_ROW), classic=target)


_ROW_BY_ROW = Knobs(across=False, rows=1, unroll=1)

DEFAULT = Schedule("default", _fused, _defaults, _space, _layout)
ACL = Schedule("acl", _classic, layout=_classic_layout)
