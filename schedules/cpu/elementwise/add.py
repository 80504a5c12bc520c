"""One pass of whole vectors, along as many axes as are adjacent in all three tensors."""

from dataclasses import dataclass

from tvm import s_tir

from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.ops.elementwise.add import Add
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.sliding.channelwise import share_first_long
from tvm_acl.schedules.schedule import Schedule
from tvm_acl.schedules.steps import vectorize_tile

_MOST_VECTORS = 64


@dataclass(frozen=True)
class AddKnobs:
    vectors: int = 4
    """In each step."""


def schedule_add(sch: s_tir.Schedule, op: Add, target: Target, knobs: AddKnobs) -> None:
    require(0 < knobs.vectors <= _MOST_VECTORS, f"vectors must be from 1 to {_MOST_VECTORS}")
    loops, run = sch.get_loops("dst"), adjacent_axes(op)
    lanes = isa_of(target).lanes(op.dst.dtype.storage)
    steps, within = sch.split(sch.fuse(*loops[-run:]), [None, lanes * knobs.vectors])
    share_first_long(sch, [*loops[:-run], steps])
    vectorize_tile(sch, [within], lanes)


def adjacent_axes(op: Add) -> int:
    """The last axes along which each input is either all adjacent in memory or one value."""
    shape = op.dst.shape
    if any(any(info.padding) for info in (op.a, op.b, op.dst)):
        return 1
    padded = [((1,) * len(shape) + info.shape)[-len(shape) :] for info in (op.a, op.b)]
    return max(
        run
        for run in range(1, len(shape) + 1)
        if all(x[-run:] in (shape[-run:], (1,) * run) for x in padded)
    )


DEFAULT = Schedule("vectors", schedule_add, AddKnobs(), {"vectors": (4, 2, 8, 1)})
