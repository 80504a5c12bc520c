from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.interleave4x4 import ROWS, Interleave4x4
from tvm_acl.schedules.opencl.steps import bind_window
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import vectorize_tile


def schedule_interleave4x4(
    sch: s_tir.Schedule, op: Interleave4x4, target: Target, block: str
) -> None:
    """Each work-item reads a short run of four rows, and stores its columns as vectors."""
    _, within = bind_window(sch, block, op.window, target, scales=(ROWS, 1 / ROWS))
    vectorize_tile(sch, sch.split(within[-1], [None, ROWS]), ROWS)


DEFAULT = kernel_schedule(schedule_interleave4x4)
