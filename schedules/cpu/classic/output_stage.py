from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.output_stage import RESCALED, OutputStage
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import pack, share_outer, split_by_window, vectorize_tile


def schedule_output_stage(sch: s_tir.Schedule, op: OutputStage, target: Target, block: str) -> None:
    """Each step rescales its 16 sums a vector at a time, then narrows them together."""
    steps, within = split_by_window(sch, block, op.window)
    share_outer(sch, steps[:-1] or steps)
    vectorize_tile(sch, pack(sch, RESCALED, steps[-1]), isa_of(target).lanes("int32"))
    vectorize_tile(sch, within, op.window.x.step)


DEFAULT = kernel_schedule(schedule_output_stage)
