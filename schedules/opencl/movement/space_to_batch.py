from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.movement.space_batch import FAULT
from tvm_acl.ops.movement.space_to_batch import SpaceToBatch
from tvm_acl.schedules.common.space_batch import grid_of_batch
from tvm_acl.schedules.opencl.elementwise.by_vector import elementwise, vector_lanes
from tvm_acl.schedules.opencl.steps import bind_window, inline
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import Loop


def schedule_space_to_batch(
    sch: s_tir.Schedule, op: SpaceToBatch, target: Target, block: str
) -> None:
    """Each work-item fetches one element of `dst`."""
    inline(sch, FAULT)
    bind_window(sch, block, op.window, target)


def _source_order(sch: s_tir.Schedule, op: SpaceToBatch) -> list[Loop]:
    """The places of a block share cache lines of `src`, so their work-items run together."""
    n, y, py, x, px, c = grid_of_batch(sch, op, "dst")
    return [n, y, py, x, px, c] if op.src.layout == "NHWC" else [n, c, y, py, px, x]


ACL = kernel_schedule(schedule_space_to_batch)
DEFAULT = elementwise(vector_lanes, order=_source_order)
