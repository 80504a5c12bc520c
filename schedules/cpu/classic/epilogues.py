from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.operator import Kernel
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.steps import share_outer, split_by_window, vectorize_tile


def schedule_elementwise(sch: s_tir.Schedule, kernel: Kernel, target: Target, block: str) -> None:
    """Each step of the window is a few vectors of 32-bit lanes."""
    steps, within = split_by_window(sch, block, kernel.window)
    share_outer(sch, steps[:-1] or steps)
    vectorize_tile(sch, within, isa_of(target).lanes("float32"))
