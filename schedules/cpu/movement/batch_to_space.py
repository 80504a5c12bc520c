from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.movement.batch_to_space import BatchToSpace
from tvm_acl.schedules.common.space_batch import grid_of_space, source_order
from tvm_acl.schedules.cpu.movement.copying import interleave
from tvm_acl.schedules.cpu.movement.space_batch import SPACE, Knobs, default_knobs, weave
from tvm_acl.schedules.schedule import Schedule, kernel_schedule
from tvm_acl.schedules.steps import share_outer


def schedule_batch_to_space(sch: s_tir.Schedule, op: BatchToSpace, _: Target, block: str) -> None:
    """Each step of the window sends one element of `src` to its place."""
    share_outer(sch, source_order(sch, op, block)[:-1])


def _gather(sch: s_tir.Schedule, op: BatchToSpace, _: Target, knobs: Knobs) -> None:
    """Gather a run of `dst` from the phases, and store it once."""
    whole = range(op.dst_image.width // op.known_block[1])
    weave(sch, op, knobs, grid_of_space(sch, op, "dst"), whole, interleave)


ACL = kernel_schedule(schedule_batch_to_space)
DEFAULT = Schedule("default", _gather, default_knobs, SPACE)
