from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.weights_reshape import WeightsReshape
from tvm_acl.schedules.common.reshaping import weights_reshape_loops
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import share_outer


def schedule_weights_reshape(
    sch: s_tir.Schedule, op: WeightsReshape, _: Target, block: str
) -> None:
    """Each step reads one filter in order, and writes it down its column."""
    share_outer(sch, weights_reshape_loops(sch, op, block).steps)


DEFAULT = kernel_schedule(schedule_weights_reshape)
