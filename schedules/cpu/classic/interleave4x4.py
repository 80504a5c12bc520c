from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.interleave4x4 import ROWS, Interleave4x4
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import share_outer, split_by_window


def schedule_interleave4x4(sch: s_tir.Schedule, op: Interleave4x4, _: Target, block: str) -> None:
    """Each step of the window loads four short rows as vectors, and stores them transposed."""
    steps, within = split_by_window(sch, block, op.window, scales=(ROWS, 1 / ROWS))
    share_outer(sch, steps[:-1] or steps)
    column, row = sch.split(within[-1], [None, ROWS])
    sch.reorder(row, column)
    # Rows go to their places in a register tile, which LLVM turns into shuffles.
    tile = sch.cache_write(block, 0, "global")
    sch.reverse_compute_at(tile, steps[-1], preserve_unit_loops=True)
    sch.unroll(row)
    sch.vectorize(column)
    sch.vectorize(sch.get_loops(tile)[-1])


DEFAULT = kernel_schedule(schedule_interleave4x4)
