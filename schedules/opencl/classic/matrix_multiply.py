"""The GEMM core, with a step of the window as a work-item's tile. Operands are read in place."""

import dataclasses

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.matrix_multiply import MatrixMultiply
from tvm_acl.ops.classic.transpose1xw import panel_width
from tvm_acl.ops.matmul.layout import Tiling, Unit
from tvm_acl.ops.matmul.product import BLOCKS
from tvm_acl.schedules.common.long_sums import depth_block
from tvm_acl.schedules.opencl.steps import bind_work_items
from tvm_acl.schedules.schedule import Schedule
from tvm_acl.schedules.steps import pack, vectorize_tile


def schedule_matrix_multiply(
    sch: s_tir.Schedule, op: MatrixMultiply, target: Target, block: str
) -> None:
    tiling = tiling_of(op)
    lanes = tiling.unit.columns
    sch.reverse_compute_inline(block)
    batch, i, j = sch.get_loops(BLOCKS.result)
    y, row = sch.split(i, [None, tiling.rows])
    x, column = sch.split(j, [None, tiling.columns])
    sch.reorder(y, x, row, column)
    item = bind_work_items(sch, [batch, y, x], target)
    vectorize_tile(sch, [row, column], lanes)

    for name in (BLOCKS.product, BLOCKS.lhs, BLOCKS.rhs):
        sch.set_scope(name, 0, "local")
    if tiling.depth_block:
        sch.set_scope(BLOCKS.total, 0, "local")
        *totals, segment, home = pack(sch, BLOCKS.total, item)
        sch.reorder(segment, home, *totals)
        vectorize_tile(sch, totals, lanes)
        *tile, k, d = pack(sch, BLOCKS.product, home)
        starts = {BLOCKS.product: k, BLOCKS.total: segment}
    else:
        *tile, segment, k, d = pack(sch, BLOCKS.product, item)
        sch.reorder(segment, *tile)
        starts = {BLOCKS.product: segment}
    sch.reorder(k, d, *tile)
    vectorize_tile(sch, tile, lanes)
    for operand, width in ((BLOCKS.lhs, tiling.rows), (BLOCKS.rhs, lanes)):
        *_, along, _ = pack(sch, operand, k)
        vectorize_tile(sch, [along], width)
    for name, first in starts.items():
        sch.decompose_reduction(name, first)


def tiling_of(op: MatrixMultiply, *_: object) -> Tiling:
    """ACL's layout has one element of depth at a time, so 8-bit operands are widened."""
    rows, columns = op.window.y.step, op.window.x.step
    wide = "float32" if op.a.dtype.is_float else "int32"
    tiling = Tiling(rows, columns, Unit(rows, panel_width(op.b.dtype), 1), wide, wide, wide)
    return dataclasses.replace(tiling, depth_block=depth_block(op.extents, tiling))


DEFAULT = Schedule(
    "acl",
    lambda sch, op, target, _: schedule_matrix_multiply(sch, op, target, "dst"),
    layout=tiling_of,
)
