from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.weights_reshape import WeightsReshape
from tvm_acl.schedules.common.reshaping import weights_reshape_loops
from tvm_acl.schedules.opencl.steps import bind_work_items
from tvm_acl.schedules.schedule import kernel_schedule


def schedule_weights_reshape(
    sch: s_tir.Schedule, op: WeightsReshape, target: Target, block: str
) -> None:
    """Each work-item reads one filter in order, and writes it down its column."""
    bind_work_items(sch, weights_reshape_loops(sch, op, block).steps, target)


DEFAULT = kernel_schedule(schedule_weights_reshape)
