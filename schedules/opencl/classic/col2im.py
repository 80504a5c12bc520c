from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.col2im import Col2Im
from tvm_acl.schedules.common.reshaping import col2im_loops
from tvm_acl.schedules.opencl.steps import bind_work_items
from tvm_acl.schedules.schedule import kernel_schedule


def schedule_col2im(sch: s_tir.Schedule, op: Col2Im, target: Target, block: str) -> None:
    """Each work-item sends one element of the matrix to its plane."""
    bind_work_items(sch, col2im_loops(sch, op, block).steps, target)


DEFAULT = kernel_schedule(schedule_col2im)
