"""Add: the sum of two tensors, which broadcast as in NumPy."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from tvm import te, tirx

from tvm_acl.core.dtypes import ASYMMETRIC, FLOATS
from tvm_acl.core.errors import require
from tvm_acl.core.graph import Layout
from tvm_acl.core.parse import Given
from tvm_acl.core.quantization import Requantization, quantize_bounds
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops import checks
from tvm_acl.ops.arithmetic import requantize
from tvm_acl.ops.arithmetic.epilogue import Epilogue
from tvm_acl.ops.arithmetic.functions import OPEN, clamp
from tvm_acl.ops.arithmetic.primitives import Primitive, convert
from tvm_acl.ops.elementwise.pointwise import Pointwise
from tvm_acl.ops.indexing import Expr, at, stage
from tvm_acl.ops.operator import INFERRED, Tensors

_LARGEST_RATIO = 2**30
_HEADROOM = 7
"""The bits by which any 8-bit value can be shifted left in S16."""
_LEAST_FRACTION = {"int16": 4, "int32": 12, "int64": 12}
"""The fraction bits that keep each type's rounding errors under a sixth of a step in all."""


@Primitive
def multiply_q15(x: Expr, multiplier: Expr) -> Expr:
    """`x * multiplier / 2**15` in S16, ties rounded up. The multiplier is not negative."""
    product = convert(x, "int32") * convert(multiplier, "int32")
    return convert((product + (1 << 14)) >> 15, "int16")


class FixedPoint(NamedTuple):
    """`(term(a) + term(b) + offset) >> fraction` is the stored result, before its clamp.

    A term is a stored value times its multiplier. S16 has no room for such a product, so there
    the multiplier has 8 more fraction bits, which the term rounds away. Either way, the sum
    is the least of the three types that holds any result with enough bits to spare.
    """

    dtype: str
    fraction: int
    multipliers: tuple[int, ...]
    offset: int
    """All three zero points, and the half that rounds to nearest."""

    @classmethod
    def of(cls, inputs: tuple[TensorInfo, ...], dst: TensorInfo) -> "FixedPoint":
        ratios = [_ratio(info, dst) for info in inputs]
        zeros = [info.zero_point or 0 for info in inputs]
        ends = np.array([info.dtype.limits for info in inputs])
        offset = (dst.zero_point or 0) + 0.5 - np.dot(ratios, zeros)
        partial_sums = np.cumsum(np.vstack([[offset] * 2, ends * np.c_[ratios]]), axis=0)
        largest = float(np.abs(partial_sums).max()) + 1

        def room(dtype: str) -> int:
            bits = np.iinfo(dtype).bits - 1
            return bits - math.frexp(max(largest, 256 * max(ratios), 256) * (1 - 2**-20))[1]

        dtype = next(x for x, least in _LEAST_FRACTION.items() if room(x) >= least)
        fraction = room(dtype)
        extra = 15 - _HEADROOM if dtype == "int16" else 0
        greatest = np.iinfo(dtype).max
        multipliers = tuple(min(round(x * 2 ** (fraction + extra)), greatest) for x in ratios)
        centre = sum(m * zero for m, zero in zip(multipliers, zeros, strict=True))
        half_past_zero = (2 * (dst.zero_point or 0) + 1) << (fraction - 1)
        return cls(
            dtype, fraction, multipliers, half_past_zero - ((centre + 2**extra // 2) >> extra)
        )

    def total(self, *values: Expr) -> Expr:
        total = tirx.const(self.offset, self.dtype)
        for stored, multiplier in zip(values, self.multipliers, strict=True):
            value = stored.astype(self.dtype)
            if self.dtype == "int16":
                total += multiply_q15(value << tirx.const(_HEADROOM, "int16"), multiplier)
            else:
                total += value * tirx.const(multiplier, self.dtype)
        return total >> tirx.const(self.fraction, self.dtype)


@dataclass(frozen=True)
class Add(Pointwise):
    """`activation(a + b)`. 8-bit tensors each have their own scale and zero point."""

    name = "add"
    _operands = ("a", "b")

    a: TensorInfo
    b: TensorInfo
    dst: TensorInfo = INFERRED
    activation: Given = None

    @cached_property
    def fixed_point(self) -> FixedPoint:
        """For 8-bit tensors."""
        return FixedPoint.of((self.a, self.b), self.dst)

    @cached_property
    def program(self) -> Epilogue:
        return Epilogue([("add", "b")], b=self.b).then(self.epilogue)

    def _configure(self) -> None:
        a, b = self.a, self.b
        checks.supported((*FLOATS, *ASYMMETRIC), a=a, b=b)
        checks.same_type(a=a, b=b, dst=self.dst if self.dst.dtype else None)
        self._infer_broadcast()
        if a.dtype.is_quantized:
            for name, info in (("a", a), ("b", b)):
                require(
                    _ratio(info, self.dst) < _LARGEST_RATIO,
                    f"{name}'s scale must be under 2**30 times dst's",
                )

    def _define(self, tensors: Tensors, layout: Layout | None, name: str) -> te.Tensor:
        """With a clamp at most, F16 stays in F16, and 8 bits in integers."""
        if not self.epilogue.only_clamps:
            return super()._define(tensors, layout, name)
        bounds = self.epilogue.bounds

        def element(*indices: Expr) -> Expr:
            a, b = (at(tensors[x], *indices) for x in self._operands)
            if self.dst.dtype.is_float:
                return clamp(a + b, *bounds or OPEN)
            ending = Requantization((), (), 0, quantize_bounds(bounds, self.dst))
            return requantize.narrow(self.fixed_point.total(a, b), ending, self.dst)

        return stage(name, self.dst.shape, element)


def _ratio(info: TensorInfo, dst: TensorInfo) -> float:
    return float(np.float32(info.scales[0])) / float(np.float32(dst.scales[0]))
