"""The multiply-accumulates of x86-64, at each vector width."""

import functools
from collections.abc import Collection

from tvm_acl.ops.indexing import Expr
from tvm_acl.ops.product import Unit
from tvm_acl.schedules.cpu.instruction import Instruction, llvm, repeated

_PMADDWD = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}


@functools.cache
def instructions(features: Collection[str], vector_bytes: int) -> tuple[Instruction, ...]:
    words = vector_bytes // 4
    vector = f"int32x{words}"

    def vpdpbusd(sums: Expr, lhs: Expr, rhs: Expr) -> Expr:
        name = f"x86.avx512.vpdpbusd.{vector_bytes * 8}"
        return llvm(name, vector, sums, repeated(lhs, words), rhs)

    def pmaddwd(sums: Expr, lhs: Expr, rhs: Expr) -> Expr:
        return sums + llvm(f"x86.{_PMADDWD[vector_bytes]}", vector, repeated(lhs, words), rhs)

    unfused = int("fma" not in features)
    floats = Unit(1, words, 1), "float32", "float32", "float32"
    always = (
        Instruction("fma", *floats, slots=1 + unfused, spare_registers=unfused),
        Instruction("pmaddwd", Unit(1, words, 2), "int16", "int16", "int32", pmaddwd, 1, 1),
    )
    vnni = Instruction("vpdpbusd", Unit(1, words, 4), "uint8", "int8", "int32", vpdpbusd)
    has_vnni = "avx512vnni" in features or ("avxvnni" in features and vector_bytes < 64)
    return (vnni, *always) if has_vnni else always
