from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.col2im import Col2Im
from tvm_acl.schedules.common.reshaping import col2im_loops
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import share_outer


def schedule_col2im(sch: s_tir.Schedule, op: Col2Im, _: Target, block: str) -> None:
    """Read the matrix in order, as the window does, and send each element to its plane."""
    share_outer(sch, col2im_loops(sch, op, block).steps[:-1])


DEFAULT = kernel_schedule(schedule_col2im)
