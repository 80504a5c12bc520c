"""Exponentials and logarithms in plain arithmetic, so that they vectorize and need no libm.

Each is a `Primitive`, which also hides it from TVM's simplifier: that would cancel the addition
and subtraction by which `exp2` rounds.
"""

import math
from collections.abc import Sequence

from tvm import tirx

from tvm_acl.ops.arithmetic.primitives import Primitive, convert, let, retyped
from tvm_acl.ops.indexing import Expr, dtype_of

_MANTISSA_BITS = 23
_BIAS = 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS + _BIAS
"""Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits."""

# Minimax fits of (2**f - 1) / f over |f| <= 1/2, lowest power first.
_QUINTIC = (0.693147004, 0.240222424, 0.0555073358, 0.00967151299, 0.00132647273)
_CUBIC = (0.693282902, 0.242210969, 0.0550089292)

LEAST_EXPONENT = -float(_BIAS)
"""Where `exp2` is exactly 0. Its argument must not be lower."""


@Primitive
def exp2(x: Expr) -> Expr:
    """`2**x` in F32 for x <= 0, within 2e-7 of its value. It is exactly 1 at 0."""
    return _exp2(x, _QUINTIC)


@Primitive
def coarse_exp2(x: Expr) -> Expr:
    """Like `exp2`, but within 1.1e-4: enough for a result that is rounded to F16."""
    return _exp2(x, _CUBIC)


@Primitive
def log(x: Expr) -> Expr:
    """The natural logarithm in F32, for a finite x >= 1 or NaN."""

    def of(x: Expr) -> Expr:
        # x = m * 2**exponent, with m between the roots of 1/2 and 2.
        exponent = (_bits(x) - 0x3F3504F3) >> _MANTISSA_BITS
        m = _from_bits(_bits(x) - (exponent << _MANTISSA_BITS))
        series = let((m - 1) / (m + 1), lambda z: z * _horner(z * z, _atanh_series(5)))
        return tirx.Select(x > 0, convert(exponent, "float32") * math.log(2) + series, x)

    return let(x, of)


@Primitive
def log_q30(x: Expr) -> Expr:
    """The natural logarithm in S64 with 30 fraction bits, for x >= 1. Only integers are rounded."""

    def of_mantissa(m: Expr) -> Expr:
        z = tirx.truncdiv((m - 2**30) << 30, m + 2**30)
        return let(z, lambda z: let(z * z >> 30, lambda square: z * series(square) >> 30))

    def series(square: Expr) -> Expr:
        *rest, total = (_like(square, round(c * 2**30)) for c in _atanh_series(8))
        for coefficient in reversed(rest):
            total = (total * square >> 30) + coefficient
        return total

    def of(x: Expr) -> Expr:
        exponent = convert(_bits(convert(x, "float32")) >> _MANTISSA_BITS, "int64") - (_BIAS + 30)
        log_of_two = _like(x, round(math.log(2) * 2**30))
        return let(exponent, lambda e: e * log_of_two + let(x >> e, of_mantissa))

    return let(x, of)


def _exp2(x: Expr, coefficients: Sequence[float]) -> Expr:
    """With x = n + f for the nearest integer n: `2**n + 2**n * f * polynomial(f)`."""

    def of(x: Expr) -> Expr:
        rounded = x + _ROUNDER
        power = _from_bits(_bits(rounded) << _MANTISSA_BITS)
        return let(x - (rounded - _ROUNDER), lambda f: power * f * _horner(f, coefficients) + power)

    return let(x, of)


def _atanh_series(terms: int) -> list[float]:
    """`log(m) / z` in powers of `z * z`, where `z = (m - 1) / (m + 1)`."""
    return [2 / (2 * n + 1) for n in range(terms)]


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    first, *rest = coefficients
    return x * _horner(x, rest) + first if rest else first


def _like(x: Expr, value: int) -> Expr:
    return tirx.const(value, "int64").astype(dtype_of(x))


def _bits(x: Expr) -> Expr:
    return tirx.reinterpret(retyped(x, "int32"), x)


def _from_bits(bits: Expr) -> Expr:
    return tirx.reinterpret(retyped(bits, "float32"), bits)
