from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.operator import Kernel
from tvm_acl.schedules.opencl.steps import map_elements


def schedule_reduction(sch: s_tir.Schedule, op: Kernel, target: Target, block: str) -> None:
    """Each step runs along one row, or down a vector of columns."""
    map_elements(sch, block, target, op.window.x.step)
