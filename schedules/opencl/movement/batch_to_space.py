from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.movement.batch_to_space import BatchToSpace
from tvm_acl.ops.movement.space_batch import FAULT
from tvm_acl.schedules.common.space_batch import source_order
from tvm_acl.schedules.opencl.elementwise.by_vector import WHOLE_VECTORS
from tvm_acl.schedules.opencl.steps import bind_work_items, inline
from tvm_acl.schedules.schedule import kernel_schedule


def schedule_batch_to_space(
    sch: s_tir.Schedule, op: BatchToSpace, target: Target, block: str
) -> None:
    """Each work-item sends one element of `src` to its place."""
    inline(sch, FAULT)
    bind_work_items(sch, source_order(sch, op, block), target)


ACL = kernel_schedule(schedule_batch_to_space)
DEFAULT = WHOLE_VECTORS
