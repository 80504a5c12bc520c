from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.operator import Kernel
from tvm_acl.schedules.steps import share_outer, split_by_window


def schedule_matrix_a_reduction(sch: s_tir.Schedule, op: Kernel, _: Target, block: str) -> None:
    """A row at a time. LLVM vectorizes a sum of adjacent integers unasked."""
    share_outer(sch, split_by_window(sch, block, op.window).steps)


def schedule_matrix_b_reduction(sch: s_tir.Schedule, op: Kernel, _: Target, block: str) -> None:
    """Each step runs down a vector of columns."""
    steps, within = split_by_window(sch, block, op.window)
    share_outer(sch, steps)
    sch.reorder(sch.get_loops(block)[-1], *within)
    sch.vectorize(within[-1])
