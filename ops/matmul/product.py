"""The one GEMM core: a batch of matrix products, written plainly or tile by tile.

GEMM, GEMMLowp, convolution and fully connected differ only in how they fetch an operand's
element and in what they do with a sum.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import NamedTuple

from tvm import te, tirx

from tvm_acl.core import parse
from tvm_acl.core.arithmetic import ceil_div, round_up
from tvm_acl.core.errors import require
from tvm_acl.ops.indexing import Element, Expr, guarded, ravel, stage


class Extents(NamedTuple):
    """The sum runs over `segments` stretches, each of `depth` elements adjacent in memory."""

    batches: int
    rows: int
    columns: int
    depth: int
    segments: int = 1

    @property
    def terms(self) -> int:
        return self.segments * self.depth


class Unit(NamedTuple):
    """The small product that one instruction adds to one vector of sums."""

    rows: int
    columns: int
    depth: int


@dataclass(frozen=True)
class Tiling:
    """The packed layout of a product: tiles of `rows` by `columns` sums, made of units.

    Operands are padded to whole tiles, so the sums need no edge cases.
    """

    rows: int
    columns: int
    unit: Unit
    lhs_type: str
    rhs_type: str
    sum_type: str
    step: int = 1
    """The units of depth that one load of the left operand brings."""
    depth_block: int = 0
    """If set, tiles sum this many steps at a time, and their sums are added up in 32 bits."""
    spread_start: bool = False
    """Store a bias once for each row of a tile: a load is cheaper than a move between registers."""
    along_depth: bool = False
    """Keep a sum for each element of a unit's depth, and fold them at the end. For few columns."""

    def __post_init__(self) -> None:
        unit = parse.integers("unit", self.unit, 1)
        require(len(unit) == 3, f"unit must be (rows, columns, depth), not {unit}")
        object.__setattr__(self, "unit", Unit(*unit))
        for name, each in zip(("rows", "columns"), unit, strict=False):
            size = parse.integer(name, getattr(self, name), 1)
            require(size % each == 0, f"a tile's {size} {name} must be a multiple of {each}")

    @property
    def step_depth(self) -> int:
        return self.step * self.unit.depth


@dataclass(frozen=True)
class Product:
    """`start(b, i, j) + sum over s and k of lhs(b, i, s, k) * rhs(b, s, k, j)`."""

    extents: Extents
    lhs: Element
    rhs: Element
    start: Element | None = None
    """Defined over whole tiles."""
    lhs_has_slack: bool = False
    """May `lhs` be asked for the rest of a step, past `depth`?"""
    rows_start_alike: bool = True
    """Is `start` the same for every row?"""
    rhs_period: int = 0
    """If set, the right operand repeats after this many batches, and is packed only that far."""

    def starting(self, start: Element, rows_alike: bool = True) -> "Product":
        return dataclasses.replace(self, start=start, rows_start_alike=rows_alike)

    def sums(self, dtype: str, tiling: Tiling | None) -> Element:
        """From `(b, i, j)` to the sum there, as F32 or S32."""
        return self._plain(dtype) if tiling is None else self._tiled(dtype, tiling)

    def _plain(self, dtype: str) -> Element:
        """One block, "product", with the loops (batch, row, column, segment, depth)."""
        s = te.reduce_axis((0, self.extents.segments), "segment")
        k = te.reduce_axis((0, self.extents.depth), "k")

        def element(b: Expr, i: Expr, j: Expr) -> Expr:
            terms = self.lhs(b, i, s, k).astype(dtype) * self.rhs(b, s, k, j).astype(dtype)
            return te.sum(terms, [s, k])

        sums, start = te.compute(self.extents[:3], element, name="product"), self.start
        if start is None:
            return lambda b, i, j: sums(b, i, j)
        return lambda b, i, j: sums(b, i, j) + start(b, i, j).astype(dtype)

    def _tiled(self, dtype: str, tiling: Tiling) -> Element:
        batches, rows, columns, depth, segments = self.extents
        unit = tiling.unit
        tiles = (batches, ceil_div(rows, tiling.rows), ceil_div(columns, tiling.columns))
        tile = (tiling.rows // unit.rows, tiling.columns // unit.columns, unit.rows, unit.columns)
        units = ceil_div(depth, unit.depth)
        block_units = tiling.depth_block * tiling.step
        padded_units = round_up(units, block_units or 1)
        lhs, rhs = self._packed_lhs(tiling, padded_units), self._packed_rhs(tiling, padded_units)
        u = te.reduce_axis((0, block_units or units), "unit")
        d = te.reduce_axis((0, unit.depth), "d")

        def term(
            b: Expr, p: Expr, q: Expr, s: Expr, step: Expr, *within: Expr, d: Expr = d
        ) -> Expr:
            i, j, r, c = within
            step, g = step + u // tiling.step, u % tiling.step
            left = lhs(b, p, s, step, i, g, r, d)
            matrix = b % self.rhs_period if self.rhs_period else b
            right = rhs(matrix, q, s, step * tiling.step + g, j * unit.columns + c, d)
            return left.astype(tiling.sum_type) * right.astype(tiling.sum_type)

        if tiling.depth_block:
            blocks = padded_units // block_units
            partial = stage(
                "product",
                (*tiles, segments, blocks, *tile),
                lambda b, p, q, s, n, *x: te.sum(
                    term(b, p, q, s, n * tiling.depth_block, *x), [u, d]
                ),
            )
            s, n = te.reduce_axis((0, segments), "segment"), te.reduce_axis((0, blocks), "block")
            sums = stage(
                "total",
                (*tiles, *tile),
                lambda b, p, q, *x: te.sum(partial(b, p, q, s, n, *x).astype(dtype), [s, n]),
            )
        elif tiling.along_depth:
            s = te.reduce_axis((0, segments), "segment")
            apart = stage(
                "product",
                (*tiles, *tile, unit.depth),
                lambda b, p, q, *x: te.sum(term(b, p, q, s, 0, *x[:-1], d=x[-1]), [s, u]),
            )
            sums = stage(
                "folded",
                (*tiles, *tile),
                lambda *x: _halved([apart(*x, n) for n in range(unit.depth)]),
            )
        else:
            s = te.reduce_axis((0, segments), "segment")
            sums = stage(
                "product",
                (*tiles, *tile),
                lambda b, p, q, *x: te.sum(term(b, p, q, s, 0, *x), [s, u, d]),
            )

        if self.start is not None:
            sums = self._started(sums, self.start, tiling)

        def element(b: Expr, i: Expr, j: Expr) -> Expr:
            p, row = i // tiling.rows, i % tiling.rows
            q, column = j // tiling.columns, j % tiling.columns
            place = (
                row // unit.rows,
                column // unit.columns,
                row % unit.rows,
                column % unit.columns,
            )
            return sums(b, p, q, *place).astype(dtype)

        return element

    def _started(self, sums: te.Tensor, start: Element, tiling: Tiling) -> te.Tensor:
        """`fuse_reduction_epilogue` is right only for this form: one load, and before the sum."""

        def origin(b: Expr, p: Expr, q: Expr, i: Expr, j: Expr, r: Expr, c: Expr) -> Expr:
            row = p * tiling.rows + i * tiling.unit.rows + r
            column = q * tiling.columns + j * tiling.unit.columns + c
            return start(b, row, column).astype(sums.dtype)

        if tiling.spread_start and self.rows_start_alike:
            batches, _, *panel = sums.shape
            spread = stage("spread", (batches, *panel), lambda b, *x: origin(b, 0, *x))
            return stage("started", sums.shape, lambda b, p, *x: spread(b, *x) + sums(b, p, *x))
        origins = stage("origin", sums.shape, origin)
        return stage("started", sums.shape, lambda *place: origins(*place) + sums(*place))

    def _packed_lhs(self, tiling: Tiling, units: int) -> te.Tensor:
        """[batch, panel, segment, step, row unit, depth unit, r, d]. The last row repeats."""
        batches, rows, _, depth, segments = self.extents
        unit, steps = tiling.unit, ceil_div(units, tiling.step)
        # Slack inside a unit meets zeros, and an infinity there would still make a NaN.
        harmless = unit.depth == 1 or not tiling.lhs_type.startswith("float")
        readable = round_up(depth, tiling.step_depth) if self.lhs_has_slack and harmless else depth

        def element(b: Expr, p: Expr, s: Expr, step: Expr, *within: Expr) -> Expr:
            i, g, r, d = within
            row = clipped(p * tiling.rows + i * unit.rows + r, rows, tiling.rows)
            k = step * tiling.step_depth + g * unit.depth + d
            inside = steps * tiling.step_depth == readable or k < readable
            return guarded([inside], self.lhs(b, row, s, k).astype(tiling.lhs_type))

        panels = (batches, ceil_div(rows, tiling.rows), segments, steps)
        load = (tiling.rows // unit.rows, tiling.step, unit.rows, unit.depth)
        return stage("lhs", (*panels, *load), element)

    def _packed_rhs(self, tiling: Tiling, units: int) -> te.Tensor:
        """[batch, panel, segment, depth unit, column, d], with zeros past both edges."""
        batches, _, columns, depth, segments = self.extents
        unit = tiling.unit

        def element(b: Expr, q: Expr, s: Expr, u: Expr, j: Expr, d: Expr) -> Expr:
            column, k = q * tiling.columns + j, u * unit.depth + d
            inside = [
                columns % tiling.columns == 0 or column < columns,
                units * unit.depth == depth or k < depth,
            ]
            return guarded(inside, self.rhs(b, s, k, column).astype(tiling.rhs_type))

        panels = (self.rhs_period or batches, ceil_div(columns, tiling.columns), segments, units)
        return stage("rhs", (*panels, tiling.columns, unit.depth), element)


def _halved(values: list[Expr]) -> Expr:
    """The sum, as vectors would take it: each half added to the other."""
    return values[0] if len(values) == 1 else _halved(values[::2]) + _halved(values[1::2])


def clipped(index: Expr, extent: int, tile: int) -> Expr:
    """An index into whole tiles, held inside `extent`."""
    return index if extent % tile == 0 else tirx.min(index, extent - 1)


def per_column(name: str, extents: Extents, tiling: Tiling | None, element: Element) -> Element:
    """A value for each `(b, j)`, stored over whole tiles so that it loads as whole vectors."""
    if tiling is None:
        return element
    shape = (extents.batches, round_up(extents.columns, tiling.columns))
    whole = shape[1] == extents.columns
    values = stage(name, shape, lambda b, j: guarded([whole or j < extents.columns], element(b, j)))
    return lambda b, j: values(b, j)


def matrices_as(name: str, shape: tuple[int, ...], extents: Extents, element: Element) -> te.Tensor:
    """A tensor that holds `element(b, i, j)` in row-major order, with `j` as its last axis.

    The block "result" has the loops (batch, row, column). The block `name` only renames its
    elements, so a schedule folds that one away with `reverse_compute_inline`.
    """
    result = stage("result", extents[:3], element)
    leading = shape[:-1]
    split = next(n for n in range(len(shape)) if math.prod(leading[:n]) == extents.batches)

    def renamed(*indices: Expr) -> Expr:
        batch, row = indices[:split], indices[split:-1]
        return result(ravel(batch, leading[:split]), ravel(row, leading[split:]), indices[-1])

    return stage(name, shape, renamed)
