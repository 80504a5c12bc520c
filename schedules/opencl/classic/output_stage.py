from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.output_stage import RESCALED, OutputStage
from tvm_acl.schedules.opencl.classic.epilogues import schedule_elementwise
from tvm_acl.schedules.schedule import kernel_schedule


def schedule_output_stage(sch: s_tir.Schedule, op: OutputStage, target: Target, block: str) -> None:
    sch.compute_inline(RESCALED)
    schedule_elementwise(sch, op, target, block)


DEFAULT = kernel_schedule(schedule_output_stage)
