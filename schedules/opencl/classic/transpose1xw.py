from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.transpose1xw import Transpose1xW
from tvm_acl.schedules.common.reshaping import last_loops
from tvm_acl.schedules.opencl.steps import bind_work_items
from tvm_acl.schedules.schedule import kernel_schedule


def schedule_transpose1xw(
    sch: s_tir.Schedule, op: Transpose1xW, target: Target, block: str
) -> None:
    """Work-items follow the source row by row, as the window does; each moves one vector."""
    *batches, x, elements = last_loops(sch, block, max(2, len(op.dst.shape)))
    y, lanes = sch.split(elements, [None, op.window.x.step])
    sch.reorder(y, x, lanes)
    bind_work_items(sch, [*batches, y, x], target)
    sch.vectorize(lanes)


DEFAULT = kernel_schedule(schedule_transpose1xw)
