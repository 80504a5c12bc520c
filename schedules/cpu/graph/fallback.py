"""A plain schedule for any of TVM's definitions.

Cheap stages are inlined. Each that remains runs in vectors along its last spatial axis, with any
reduction outside the vector, and threads share its longest outer loop.
"""

import contextlib

import tvm
import tvm_ffi
from tvm import s_tir, tirx

from tvm_acl.core.target import Target
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.schedule import Schedule
from tvm_acl.schedules.steps import Block, Loop, extent, share_outer

_SCALAR_ONLY = ("tirx.cosh", "tirx.sinh")
"""TVM vectorizes these, and then cannot compile them."""


def schedule_plainly(sch: s_tir.Schedule, target: Target, shared: bool = True) -> None:
    """TVM refuses a step that would be wrong for a block, which then goes without it."""
    for block in _blocks(sch):
        if _is_read_in_place(sch, block):
            with contextlib.suppress(s_tir.ScheduleError):
                sch.compute_inline(block)
    for block in _blocks(sch):
        with contextlib.suppress(s_tir.ScheduleError):
            outer = _vectorize(sch, block, isa_of(target).lanes("float32"))
            if outer and shared:
                share_outer(sch, outer)


def _blocks(sch: s_tir.Schedule) -> list[Block]:
    return list(sch.get_child_blocks(sch.get_sblock("root")))


def _is_read_in_place(sch: s_tir.Schedule, block: Block) -> bool:
    """Would inlining compute no element twice?"""
    readers = sch.get_consumers(block)
    return len(readers) == 1 and _iterations(sch, readers[0]) <= _iterations(sch, block)


def _iterations(sch: s_tir.Schedule, block: Block) -> float:
    count = 1.0
    for axis in sch.get(block).iter_vars:
        count *= getattr(axis.dom.extent, "value", float("inf"))
    return count


def _vectorize(sch: s_tir.Schedule, block: Block, lanes: int) -> list[Loop]:
    """Returns the spatial loops that remain."""
    statement, loops = sch.get(block), sch.get_loops(block)
    axes = statement.iter_vars
    if len(loops) != len(axes) or not isinstance(statement.body, tirx.BufferStore):
        return []
    if not all(isinstance(sch.get(loop).extent, tirx.IntImm) for loop in loops):
        return []
    kinds = [axis.iter_type == axis.DataPar for axis in axes]
    spatial = [x for x, kind in zip(loops, kinds, strict=True) if kind and extent(sch, x) > 1]
    reduction = [x for x, kind in zip(loops, kinds, strict=True) if not kind]
    if spatial and _has_vector_form(statement):
        along, lane = sch.split(spatial.pop(), [None, lanes])
        sch.reorder(*spatial, along, *reduction, lane)
        sch.vectorize(lane)
        spatial.append(along)
    return spatial


def _has_vector_form(statement: s_tir.SBlock) -> bool:
    calls: list[tvm.ir.Call] = []
    tvm_ffi.structural_walk(statement.body, (tvm.ir.Call, calls.append))
    return not any(getattr(call.op, "name", "") in _SCALAR_ONLY for call in calls)


DEFAULT = Schedule("plain", lambda sch, _op, target, _knobs: schedule_plainly(sch, target))
