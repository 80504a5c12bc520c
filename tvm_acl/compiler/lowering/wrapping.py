"""Making integer arithmetic on data wrap around, as it does in ACL and in the references.

C leaves a signed overflow undefined, and TVM promises LLVM that no integer of 32 bits or more
overflows. Compilers act on that in some loops and not in others. Indices keep the promise.
"""

from collections.abc import Callable

import tvm
import tvm_ffi
from tvm import tirx

from tvm_acl.compiler.lowering import walk
from tvm_acl.ops.arithmetic.primitives import element_type, retyped
from tvm_acl.ops.indexing import Expr

_BITS = {"int32": 32, "uint32": 32, "int64": 64, "uint64": 64}


def wrap_for_llvm(body: tirx.Stmt) -> tirx.Stmt:
    """Through twice the bits. LLVM narrows the operation again, and forgets the promise."""

    def widened(node: Expr, bits: int) -> Expr:
        signed, wide = (retyped(node, f"int{n}") for n in (bits, 2 * bits))
        a, b = (tirx.Cast(wide, tirx.Cast(signed, x)) for x in (node.a, node.b))
        return tirx.Cast(node.ty, type(node)(a, b))

    return _rewrite_data(body, widened)


def wrap_for_c(body: tirx.Stmt) -> tirx.Stmt:
    """Through unsigned integers."""

    def unsigned(node: Expr, bits: int) -> Expr:
        a, b = (tirx.reinterpret(retyped(node, f"uint{bits}"), x) for x in (node.a, node.b))
        return tirx.reinterpret(node.ty, type(node)(a, b))

    return _rewrite_data(body, unsigned)


def _rewrite_data(body: tirx.Stmt, rule: Callable[[Expr, int], Expr]) -> tirx.Stmt:
    """Apply `rule` to each sum, difference and product of loaded integers that is no address."""

    def arithmetic(node: Expr, mutator: Expr) -> Expr:
        bits = _BITS.get(element_type(node))
        if not walk.find(node, tvm.ir.TensorLoad):
            return node
        node = type(node)(mutator.mutate(node.a), mutator.mutate(node.b))
        if not bits or all(_fits_half(x, bits) for x in (node.a, node.b)):
            return node
        return rule(node, bits)

    def store(node: tirx.BufferStore) -> tirx.Stmt:
        rules = [
            (tvm.ir.TensorLoad, lambda load, _: load),
            ((tirx.Add, tirx.Sub, tirx.Mul), arithmetic),
        ]
        value = tvm_ffi.structural_mutate(node.value, rules)
        return tirx.BufferStore(node.buffer, value, node.indices)

    return tvm_ffi.structural_map(body, (tirx.BufferStore, store))


def _fits_half(value: Expr, bits: int) -> bool:
    """Two such operands cannot overflow, and LLVM must see them to use widening instructions."""
    if isinstance(value, tirx.Broadcast):
        return _fits_half(value.value, bits)
    if isinstance(value, tirx.IntImm):
        return int(value).bit_length() < bits // 2
    if not isinstance(value, tirx.Cast):
        return False
    source = element_type(value.value)
    return "float" not in source and tvm_ffi.dtype(source).bits <= bits // 2
