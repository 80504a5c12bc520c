from typing import Any

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.schedules.opencl.classic.epilogues import schedule_elementwise
from tvm_acl.schedules.opencl.steps import map_elements


def schedule_matrix_a_reduction(sch: s_tir.Schedule, op: Any, target: Target, block: str) -> None:
    """Each step runs along one row, or down a vector of columns."""
    map_elements(sch, block, target, op.window.x.step)


schedule_matrix_b_reduction = schedule_matrix_a_reduction
schedule_offset_contribution = schedule_elementwise
