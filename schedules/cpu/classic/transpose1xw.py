from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.transpose1xw import Transpose1xW
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import share_outer


def schedule_transpose1xw(sch: s_tir.Schedule, op: Transpose1xW, _: Target, block: str) -> None:
    """Walk the source row by row, as the window does; each step moves one vector."""
    loops = sch.get_loops(block)
    if len(loops) == 1:
        loops = [sch.add_unit_loop(loops[0]), *loops]
    *batches, x, elements = loops
    y, lanes = sch.split(elements, [None, op.window.x.step])
    sch.reorder(y, x, lanes)
    share_outer(sch, [*batches, y])
    sch.vectorize(lanes)


DEFAULT = kernel_schedule(schedule_transpose1xw)
