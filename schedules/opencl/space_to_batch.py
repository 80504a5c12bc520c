from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.space_to_batch import SpaceToBatch
from tvm_acl.schedules.opencl.elementwise import elementwise
from tvm_acl.schedules.opencl.steps import VECTOR_BYTES, bind_window, inline
from tvm_acl.schedules.schedule import kernel_schedule


def schedule_space_to_batch(
    sch: s_tir.Schedule, op: SpaceToBatch, target: Target, block: str
) -> None:
    """Each work-item fetches one element of `dst`."""
    inline(sch, "fault")
    bind_window(sch, block, op.window, target)


ACL = kernel_schedule(schedule_space_to_batch)
DEFAULT = elementwise(lambda op: VECTOR_BYTES // op.dst.dtype.size)
