from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.im2col import Im2Col
from tvm_acl.schedules.common.reshaping import im2col_loops
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.schedule import kernel_schedule
from tvm_acl.schedules.steps import keep_whole, share_outer


def schedule_im2col(sch: s_tir.Schedule, op: Im2Col, target: Target, block: str) -> None:
    """Each step copies one patch: a pixel's channels as vectors in NHWC, short rows in NCHW."""
    steps, (group, *_, run) = im2col_loops(sch, op, block)
    share_outer(sch, steps[:-1])
    lanes = isa_of(target).lanes(op.src.dtype.storage)
    if op.src.layout == "NHWC" and op.patch.channels > lanes:
        sch.vectorize(sch.split(run, [None, lanes])[1])
        return
    if op.src.layout == "NHWC" or op.dilation[1] == 1:
        sch.vectorize(run)
    # Only positions on the border test their taps; they need no further copies of the loops.
    keep_whole(sch, group)


DEFAULT = kernel_schedule(schedule_im2col)
