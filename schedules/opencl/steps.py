"""Steps that OpenCL schedules share. They are public: use them in schedules of your own.

Each top-level loop nest becomes a kernel. TVM's "blockIdx" is the work-group and its "threadIdx"
the work-item; its "shared" scope is OpenCL's local memory, and its "local" scope is private.

Split freely by sizes that do not divide: a vector loop stays vector code wherever all its lanes are
inside. Loads and stores are aligned wherever their indices show that they can be.
"""

import math
from collections.abc import Sequence

from tvm import s_tir

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.target import Gpu, Target
from tvm_acl.core.window import Window
from tvm_acl.schedules.steps import Block, Loop, extent, split_by_window, vectorize_tile

__all__ = ["bind_window", "bind_work_items", "gpu_of", "map_elements", "peel_last"]

PEEL_LAST = "acl.peel_last"
VECTOR_BYTES = 16


def gpu_of(target: Target) -> Gpu:
    """The family, and the limits to keep to."""
    return target.gpu or usual_gpu(target)


def bind_work_items(sch: s_tir.Schedule, loops: Sequence[Loop], target: Target) -> Loop:
    """One work-item for each iteration of these outermost loops; neighbours share the last.

    Returns the work-item's loop.
    """
    fused = sch.fuse(*loops)
    count = extent(sch, fused)
    size = min(gpu_of(target).work_items, 1 << (count - 1).bit_length())
    group, item = sch.split(fused, [None, size])
    sch.bind(group, "blockIdx.x")
    sch.bind(item, "threadIdx.x")
    return item


def bind_window(
    sch: s_tir.Schedule, block: Block, window: Window, target: Target, scales: Sequence[float] = ()
) -> tuple[Loop, list[Loop]]:
    """ACL's mapping: one work-item for each step of the window. See `split_by_window`.

    Returns the work-item's loop, and the loops within a step.
    """
    steps, within = split_by_window(sch, block, window, scales)
    return bind_work_items(sch, steps, target), within


def map_elements(
    sch: s_tir.Schedule, block: Block, target: Target, lanes: int = 0, vectors: int = 1
) -> Loop:
    """Each work-item writes `vectors` vectors along the last spatial axis, and runs any reduction.

    A vector has `lanes`; by default 16 bytes. One work-item's vectors lie a work-group apart, so
    that neighbours always touch adjacent memory. Returns the loop of one vector's producers.
    """
    block = sch.get_sblock(block) if isinstance(block, str) else block
    statement, loops = sch.get(block), sch.get_loops(block)
    spatial = sum(variable.iter_type == variable.DataPar for variable in statement.iter_vars)
    *outer, last = loops[:spatial]
    lanes = lanes or VECTOR_BYTES * 8 // statement.writes[0].source.dtype.bits
    along, lane = sch.split(last, [None, min(lanes, 1 << extent(sch, last).bit_length() - 1)])
    if vectors == 1:
        home = bind_work_items(sch, [*outer, along], target)
    else:
        fused = sch.fuse(*outer, along)
        size = min(gpu_of(target).work_items, ceil_div(extent(sch, fused), vectors))
        group, home, item = sch.split(fused, [None, vectors, size])
        sch.reorder(item, home)
        sch.bind(group, "blockIdx.x")
        sch.bind(item, "threadIdx.x")
        sch.unroll(home)
    sch.reorder(*loops[spatial:], lane)
    sch.vectorize(lane)
    return home


def peel_last(sch: s_tir.Schedule, loop: Loop) -> None:
    """Give a serial loop's last iteration its own code, and so the others no edge to test."""
    if extent(sch, loop) > 1:
        sch.annotate(loop, PEEL_LAST, 1)
