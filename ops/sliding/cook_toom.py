"""Winograd's minimal filtering along one axis, derived by polynomial interpolation.

`outputs` results of a filter with `taps` taps take only `size = outputs + taps - 1`
multiplications: one for each of the points 0, 1, -1, 2, -2, 1/2, -1/2 (as many as it needs) and
infinity. A point and its opposite share most of their additions, so both are written in terms of
the same subexpressions, for LLVM to compute once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyfromroots
from tvm import tirx

from tvm_acl.ops.indexing import Expr

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
SIZES = (4, 6, 8)
"""Those that save multiplications and leave no point without its opposite."""


@dataclass(frozen=True)
class CookToom:
    outputs: int
    taps: int

    @property
    def size(self) -> int:
        return self.outputs + self.taps - 1

    @property
    def _points(self) -> tuple[float, ...]:
        return _POINTS[: self.size - 1]

    def filter_matrix(self) -> np.ndarray:
        """[size, taps]. It takes all the divisions, as filters are transformed only once."""
        rows = [
            np.float64(p) ** np.arange(self.taps) / math.prod(p - q for q in self._others(p))
            for p in self._points
        ]
        return np.array([*rows, np.eye(self.taps)[-1]], np.float32)

    def spread(self, data: Sequence[Expr]) -> list[Expr]:
        """From `size` inputs to a factor for each point."""
        polynomials = [polyfromroots(self._others(p)) for p in (*self._points, math.inf)]
        return [_by_parity(list(zip(x, data, strict=False))) for x in polynomials]

    def gather(self, products: Sequence[Expr]) -> list[Expr]:
        """From a product for each point to the `outputs` results."""

        def output(i: int) -> Expr:
            terms = [
                (self._points[n] ** i, _sum([(1, products[n]), ((-1) ** i, products[n + 1])]))
                for n in range(1, self.size - 1, 2)
            ]
            at_zero = (i == 0 and self.size > 1, products[0])
            return _sum([*terms, at_zero, (i == self.outputs - 1, products[-1])])

        return [output(i) for i in range(self.outputs)]

    def _others(self, point: float) -> list[float]:
        return [other for other in self._points if other != point]


Terms = Sequence[tuple[float, Expr]]


def _by_parity(terms: Terms) -> Expr:
    """The sum, for a monic polynomial's coefficients. Negating its roots only flips `factor`."""
    same, other = terms[::-2], [term for term in terms[-2::-2] if term[0]]
    if not other:
        return _sum(same)
    factor = other[0][0]
    return _sum([(1, _sum(same)), (factor, _sum([(c / factor, x) for c, x in other]))])


def _sum(terms: Terms) -> Expr:
    """The first coefficient that is not 0 must be 1. Each further term is one instruction."""
    (_, total), *rest = (term for term in terms if term[0])
    for coefficient, value in rest:
        if abs(coefficient) == 1:
            total = total + value if coefficient > 0 else total - value
        else:
            total = value * tirx.const(float(coefficient), "float32") + total
    return total
