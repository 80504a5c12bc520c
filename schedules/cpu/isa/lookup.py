"""Looking bytes up in a table of 256 by shuffles, where plain code would load them one by one."""

import functools
import operator

import tvm
from tvm import tirx

from tvm_acl.ops.arithmetic.primitives import convert, lanes, let, looked_up
from tvm_acl.ops.indexing import Buffer, Expr, dtype_of
from tvm_acl.schedules.cpu.isa.instruction import compiling_for, llvm

_ROW = 16
"""The bytes of the table that one register holds."""
_PSHUFB = {
    (64, "avx512bw"): "x86.avx512.pshuf.b.512",
    (32, "avx2"): "x86.avx2.pshuf.b",
    (16, "ssse3"): "x86.ssse3.pshuf.b.128",
}


def _by_shuffles(entry: Expr) -> Expr:
    if not isinstance(entry, tvm.ir.TensorLoad):
        return None
    width, index = lanes(entry), convert(entry.indices[0], "int8")
    rows = [_row(entry.source, number) for number in range(256 // _ROW)]
    if width == _ROW and compiling_for("neon"):
        return tirx.reinterpret(dtype_of(entry), let(index, lambda x: _tbl(rows, x)))
    for (size, feature), name in _PSHUFB.items():
        if width == size and compiling_for(feature):
            found = let(index, functools.partial(_pshufb, name, rows))
            return tirx.reinterpret(dtype_of(entry), found)
    return None


def _row(table: Buffer, number: int) -> Expr:
    return tirx.reinterpret("int8x16", tirx.BufferLoad(table, [tirx.Ramp(number * _ROW, 1, _ROW)]))


def _tbl(rows: list[Expr], index: Expr) -> Expr:
    """A quarter of the table at a time. For an index beyond it, tbl gives 0 and tbx keeps the lane.

    On cores older than i8mm, such as the N1, a tbx costs more than a tbl and an orr.
    """
    found = llvm("aarch64.neon.tbl4", "int8x16", *rows[:4], index)
    for quarter, first in enumerate((64, -128, -64), 1):
        operands = *rows[4 * quarter :][:4], index ^ _bytes(first, _ROW)
        if compiling_for("i8mm"):
            found = llvm("aarch64.neon.tbx4", "int8x16", found, *operands)
        else:
            found |= llvm("aarch64.neon.tbl4", "int8x16", *operands)
    return found


def _pshufb(name: str, rows: list[Expr], index: Expr) -> Expr:
    """A negative index gives 0. So counting down by rows, an index meets every row up to its own,
    and if each holds its difference from the one before, they add up to the entry."""
    width, dtype, terms = lanes(index), dtype_of(index), []
    for half, start in ((rows[:8], index), (rows[8:], index ^ _bytes(-128, width))):
        for number, row in enumerate(half):
            change = row ^ half[number - 1] if number else row
            spread = tirx.Shuffle([change] * (width // _ROW), list(range(width)))
            terms.append(llvm(name, dtype, spread, start))
            start = llvm("ssub.sat", dtype, start, _bytes(_ROW, width))
    return functools.reduce(operator.xor, terms)


def _bytes(value: int, count: int) -> Expr:
    return tirx.Broadcast(tirx.const(value, "int8"), count)


looked_up.lower("llvm", _by_shuffles)
