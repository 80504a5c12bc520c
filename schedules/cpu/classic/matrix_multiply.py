"""The GEMM core, with one step of the window as its tile, reading both operands in place."""

import dataclasses
import math

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.classic.matrix_multiply import MatrixMultiply
from tvm_acl.ops.matmul.layout import Tiling, Unit
from tvm_acl.schedules.common.long_sums import depth_block
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.isa.instruction import Instruction
from tvm_acl.schedules.cpu.matmul import product_knobs
from tvm_acl.schedules.cpu.matmul.product import schedule_core
from tvm_acl.schedules.cpu.matmul.product_knobs import ProductKnobs
from tvm_acl.schedules.schedule import Schedule

_UNROLL = 4


def schedule_matrix_multiply(
    sch: s_tir.Schedule, op: MatrixMultiply, target: Target, block: str
) -> None:
    instruction, tiling = _instruction(op, target), tiling_of(op, target)
    knobs = ProductKnobs(
        instruction.name,
        (tiling.rows, tiling.columns),
        _UNROLL,
        block_columns=tiling.columns if op.m == 1 else 0,
        block_depth=0,
        block_rows=tiling.rows,
        pack_lhs=False,
        pack_rhs="never",
        parallel="columns" if op.m == 1 else "rows",
    )
    schedule_core(sch, isa_of(target), instruction, tiling, knobs, block, interleaved=op.m > 1)


def tiling_of(op: MatrixMultiply, target: Target, _: object = None) -> Tiling:
    each = _instruction(op, target)
    types = each.lhs_type, each.rhs_type, each.sum_type
    tiling = Tiling(op.window.y.step, op.window.x.step, each.unit, *types)
    return dataclasses.replace(tiling, depth_block=depth_block(op.extents, tiling))


def _instruction(op: MatrixMultiply, target: Target) -> Instruction:
    """ACL's layout has one element of depth at a time, so 8-bit operands are widened."""
    if op.a.dtype.is_float:
        best = next(iter(product_knobs.usable_instructions(op, target).values()))
        # A vector of the right operand must come from one panel.
        columns = math.gcd(
            best.unit.columns, op.window.x.step if op.m == 1 else 16 // op.b.dtype.size
        )
        return dataclasses.replace(best, unit=best.unit._replace(columns=columns))
    return Instruction("widening", Unit(1, 8, 1), "int16", "int16", "int32")


DEFAULT = Schedule(
    "acl",
    lambda sch, op, target, _: schedule_matrix_multiply(sch, op, target, "dst"),
    layout=tiling_of,
)
