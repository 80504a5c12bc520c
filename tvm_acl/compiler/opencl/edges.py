"""Ragged edges in a kernel.

A loop that is bound to work-items cannot be cut as edges.py cuts a CPU's, so a vector loop decides
as it runs: if all its lanes are inside, it is vector code without the conditions.
"""

import functools

import tvm
import tvm_ffi
from tvm import sym, tirx

from tvm_acl.compiler.lowering.walk import Expr, find, sequence, substitute

_LANES = (16, 8, 4, 2, 1)
"""The vectors that OpenCL has."""
_COMPARISONS = (tirx.LT, tirx.LE, tirx.GT, tirx.GE)


def whole_vectors(body: tirx.Stmt) -> tirx.Stmt:
    """The result reuses variables: convert it to SSA."""

    def visit(loop: tirx.For) -> tirx.Stmt:
        if loop.kind != tirx.ForKind.VECTORIZED:
            return loop
        pieces, first, extent = [], 0, int(loop.extent)
        while first < extent:
            lanes = next(n for n in _LANES if n <= extent - first)
            piece = _piece(loop, first, lanes, loop.kind)
            pieces.append(_versions(piece) if lanes > 1 else piece)
            first += lanes
        return sequence(pieces)

    return tvm_ffi.structural_map(body, (tirx.For, visit))


def _versions(loop: tirx.For) -> tirx.Stmt:
    inner = {x.loop_var for x in find(loop.body, tirx.For)}
    conditions = []

    def assume(comparison: Expr) -> Expr:
        """One that is linear in the lane holds for all if it holds for the worst."""
        if str(comparison.a.ty) != "int32" or inner.intersection(find(comparison, tvm.ir.Var)):
            return comparison
        line = sym.detect_linear_equation(comparison.a - comparison.b, [loop.loop_var])
        if not (len(line) and isinstance(line[0], tirx.IntImm) and int(line[0])):
            return comparison
        rises = (int(line[0]) > 0) == isinstance(comparison, tirx.LT | tirx.LE)
        worst = tirx.const(int(loop.extent) - 1 if rises else 0, "int32")
        conditions.append(substitute(comparison, {loop.loop_var: worst}))
        return tirx.const(True, "bool")

    def visit(comparison: Expr) -> Expr:
        return comparison if find(comparison, tvm.ir.TensorLoad) else assume(comparison)

    inside = tvm_ffi.structural_map(loop.body, (_COMPARISONS, visit))
    if not conditions:
        return loop
    vector, scalar = (
        tirx.For(loop.loop_var, 0, loop.extent, kind, body)
        for kind, body in ((loop.kind, inside), (tirx.ForKind.UNROLLED, loop.body))
    )
    return tirx.IfThenElse(functools.reduce(tirx.And, conditions), vector, scalar)


def _piece(loop: tirx.For, first: int, extent: int, kind: tirx.ForKind) -> tirx.Stmt:
    var = loop.loop_var
    if extent == 1:
        return substitute(loop.body, {var: tirx.const(first, str(var.ty))})
    return tirx.For(
        var, 0, extent, kind, substitute(loop.body, {var: var + first}) if first else loop.body
    )
