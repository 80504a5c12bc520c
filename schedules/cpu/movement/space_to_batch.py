from tvm import s_tir

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.target import Target
from tvm_acl.ops.movement.space_to_batch import SpaceToBatch
from tvm_acl.ops.sliding.spatial import image_of
from tvm_acl.schedules.common.space_batch import grid_of_batch, pixel_bytes
from tvm_acl.schedules.cpu.movement.copying import deinterleave
from tvm_acl.schedules.cpu.movement.space_batch import SPACE, Knobs, default_knobs, weave
from tvm_acl.schedules.schedule import Schedule, kernel_schedule
from tvm_acl.schedules.steps import share_outer, split_by_window


def schedule_space_to_batch(sch: s_tir.Schedule, op: SpaceToBatch, _: Target, block: str) -> None:
    """Each step of the window fetches one element of `dst`."""
    steps = split_by_window(sch, block, op.window).steps
    share_outer(sch, steps[:-1] or steps)


def _deal(sch: s_tir.Schedule, op: SpaceToBatch, _: Target, knobs: Knobs) -> None:
    """Load a run of `src` once, and deal it out to the phases."""
    weave(sch, op, knobs, grid_of_batch(sch, op, "dst"), _columns_to_shuffle(op), deinterleave)


def _columns_to_shuffle(op: SpaceToBatch) -> range:
    """Those whose blocks hold no padding, whatever values come at run time."""
    (narrowest, widest), (least, most) = op.limits(1)
    if narrowest != widest:
        return range(0)
    span = range(ceil_div(most, widest), (image_of(op.src).width + least) // widest)
    # Beyond ld4, LLVM fills less than half a vector lane by lane, more slowly than a plain loop.
    return span if widest <= 4 or len(span) * pixel_bytes(op) >= 8 else range(0)


ACL = kernel_schedule(schedule_space_to_batch)
DEFAULT = Schedule("default", _deal, default_knobs, SPACE)
