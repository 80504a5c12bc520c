from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.operator import Kernel
from tvm_acl.schedules.opencl.steps import bind_window
from tvm_acl.schedules.steps import vectorize_tile


def schedule_elementwise(sch: s_tir.Schedule, kernel: Kernel, target: Target, block: str) -> None:
    """A step of the window is one vector."""
    _, within = bind_window(sch, block, kernel.window, target)
    vectorize_tile(sch, within, kernel.window.x.step)
