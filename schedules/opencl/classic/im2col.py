from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.im2col import Im2Col
from tvm_acl.schedules.common.reshaping import im2col_loops
from tvm_acl.schedules.opencl.steps import VECTOR_BYTES, bind_work_items, map_elements
from tvm_acl.schedules.schedule import Schedule, kernel_schedule


def schedule_im2col(sch: s_tir.Schedule, op: Im2Col, target: Target, block: str) -> None:
    """Each work-item copies one patch; in NHWC, a pixel's channels as vectors."""
    steps, (*_, run) = im2col_loops(sch, op, block)
    bind_work_items(sch, steps, target)
    if (lanes := _lanes(op)) > 1:
        sch.vectorize(sch.split(run, [None, lanes])[1])


def _lanes(op: Im2Col) -> int:
    """Of a vector that never spans two pixels."""
    channels = op.patch.channels if op.src.layout == "NHWC" else 1
    return min(channels & -channels, VECTOR_BYTES // op.src.dtype.size)


ACL = kernel_schedule(schedule_im2col)
DEFAULT = Schedule(
    "default", lambda sch, op, target, _: map_elements(sch, "dst", target, _lanes(op))
)
"""Neighbouring work-items write neighbouring vectors."""
