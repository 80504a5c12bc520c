"""A tile of outputs stays in registers while the window goes by; see channelwise.py."""

from tvm import s_tir

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.target import Target
from tvm_acl.ops.sliding.pooling import BLOCKS, Pooling
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.sliding import channelwise
from tvm_acl.schedules.cpu.sliding.channelwise import TileKnobs
from tvm_acl.schedules.schedule import Job, Schedule, Space
from tvm_acl.schedules.steps import pack, vectorize_tile


def schedule_pooling(sch: s_tir.Schedule, op: Pooling, target: Target, knobs: TileKnobs) -> None:
    isa = isa_of(target)
    lanes = isa.lanes(op.src.dtype.storage)
    knobs.check(op.kernel, lanes)
    tiles, within = channelwise.tile_output(sch, knobs)
    channelwise.share_first_long(sch, [*tiles.outer, tiles.down, tiles.across])
    if op.rescales:
        vectorize_tile(sch, pack(sch, BLOCKS.scaled, tiles.across), isa.lanes("int32"))
    channelwise.reduce_in_registers(sch, BLOCKS.pooled, tiles.across, lanes, knobs.unroll)
    vectorize_tile(sch, within, lanes)


def _knobs(job: Job[Pooling]) -> TileKnobs:
    op, isa = job.op, isa_of(job.target)
    *_, height, width = op.output.shape()
    lanes = isa.lanes(op.src.dtype.storage)
    rows = channelwise.even_tile(height, 4)
    vectors = max(1, 8 * isa.lanes(op.pooled_type) // lanes // rows)
    columns = min(width, lanes * channelwise.even_tile(ceil_div(width, lanes), vectors))
    return TileKnobs(rows, columns, channelwise.default_unroll(op.kernel))


def _space(job: Job[Pooling]) -> Space:
    lanes = isa_of(job.target).lanes(job.op.src.dtype.storage)
    return {
        "rows": (4, 2, 1, 3, 6, 8),
        "columns": [lanes * n for n in (1, 2, 4, 8)],
        "unroll": (2, 1, 0),
    }


DEFAULT = Schedule("tiled", schedule_pooling, _knobs, _space)
