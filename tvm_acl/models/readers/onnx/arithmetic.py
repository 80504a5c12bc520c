"""Arithmetic, comparisons and logic, by element."""

import functools
import math
from typing import Literal

import numpy as np
import onnx
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.common.arithmetic import cast, clip, divide, power, remainder, widened
from tvm_acl.models.readers.emitter import TYPES, Emitter
from tvm_acl.models.readers.onnx.node import Node, reads
from tvm_acl.models.readers.onnx.tensors import dtype_named
from tvm_acl.models.readers.values import (
    Value,
    axis_in,
    dtype_of,
    is_float,
    rank_of,
    shape_of,
    size_of,
)

_UNARY = {
    "Abs": R.abs, "Acos": R.acos, "Acosh": R.acosh, "Asin": R.asin, "Asinh": R.asinh,
    "Atan": R.atan, "Atanh": R.atanh, "BitwiseNot": R.bitwise_not, "Ceil": R.ceil, "Cos": R.cos,
    "Cosh": R.cosh, "Erf": R.erf, "Exp": R.exp, "Floor": R.floor, "IsNaN": R.isnan, "Log": R.log,
    "Neg": R.negative, "Not": R.logical_not, "Round": R.round, "Sin": R.sin, "Sinh": R.sinh,
    "Sqrt": R.sqrt, "Tan": R.tan,
}  # fmt: skip
_BINARY = {
    "Add": R.add, "And": R.logical_and, "BitwiseAnd": R.bitwise_and, "BitwiseOr": R.bitwise_or,
    "BitwiseXor": R.bitwise_xor, "Equal": R.equal, "Greater": R.greater,
    "GreaterOrEqual": R.greater_equal, "Less": R.less, "LessOrEqual": R.less_equal,
    "Mul": R.multiply, "Or": R.logical_or, "Sub": R.subtract, "Xor": R.logical_xor,
}  # fmt: skip
_OF_MANY = {"Max": R.maximum, "Min": R.minimum, "Sum": R.add}


@reads(*_UNARY)
def unary(emit: Emitter, x: Value, *, node: Node) -> Value:
    return emit(_UNARY[node.operator], x)


@reads("Sign")
def sign(emit: Emitter, x: Value) -> Value:
    signs = emit(R.sign, x)
    return emit(R.where, emit(R.isnan, x), x, signs) if is_float(x) else signs


@reads(*_BINARY)
def binary(
    emit: Emitter, a: Value, b: Value, *, node: Node, broadcast: int = 0, axis: int | None = None
) -> Value:
    return emit(_BINARY[node.operator], a, _aligned(emit, a, b, broadcast, axis))


@reads("Div", limits="An integer divided by 0 is 0.")
def div(emit: Emitter, a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None) -> Value:
    return divide(emit, a, _aligned(emit, a, b, broadcast, axis))


@reads("Pow")
def pow_(
    emit: Emitter, a: Value, b: Value, *, broadcast: int = 0, axis: int | None = None
) -> Value:
    return power(emit, a, _aligned(emit, a, b, broadcast, axis))


def _aligned(emit: Emitter, a: Value, b: Value, broadcast: int, axis: int | None) -> Value:
    """Before opset 7, the second operand's axes may start at any of the first's."""
    if not broadcast or axis is None or size_of(b) == 1:
        return b
    after = rank_of(a) - axis_in(rank_of(a), axis) - rank_of(b)
    require(after >= 0, f"{list(shape_of(b))} does not fit {list(shape_of(a))} at axis {axis}")
    return movement.reshape(emit, b, (*shape_of(b), *[1] * after))


@reads("Mod", limits="An integer modulo 0 is 0.")
def mod(emit: Emitter, a: Value, b: Value, *, fmod: Literal[0, 1] = 0) -> Value:
    return remainder(emit, a, b, floor=not fmod)


@reads(*_OF_MANY)
def of_many(emit: Emitter, first: Value, *others: Value, node: Node) -> Value:
    return functools.reduce(functools.partial(emit, _OF_MANY[node.operator]), others, first)


@reads("Mean")
def mean(emit: Emitter, first: Value, *others: Value) -> Value:
    terms = [widened(emit, x) for x in (first, *others)]
    total = functools.reduce(functools.partial(emit, R.add), terms)
    return cast(emit, emit(R.divide, total, len(terms)), dtype_of(first))


@reads("Reciprocal")
def reciprocal(emit: Emitter, x: Value) -> Value:
    return divide(emit, np.ones((), dtype_of(x)), x)


@reads("IsInf")
def is_inf(emit: Emitter, x: Value, *, detect_negative: int = 1, detect_positive: int = 1) -> Value:
    if detect_negative and detect_positive:
        return emit(R.equal, emit(R.abs, x), math.inf)
    if detect_negative or detect_positive:
        return emit(R.equal, x, math.inf if detect_positive else -math.inf)
    return emit.full(shape_of(x), False, "bool")


@reads("BitShift")
def bit_shift(emit: Emitter, x: Value, by: Value, *, direction: Literal["LEFT", "RIGHT"]) -> Value:
    """A processor would take the count modulo the width."""
    last = 8 * np.dtype(dtype_of(x)).itemsize - 1
    count = clip(emit, by, 0, last)
    shift = R.left_shift if direction == "LEFT" else R.right_shift
    beyond = emit(shift, emit(shift, x, last), 1)
    return emit(R.where, emit(R.equal, count, by), emit(shift, x, count), beyond)


@reads("Where")
def where(emit: Emitter, condition: Value, x: Value, y: Value) -> Value:
    return emit(R.where, condition, x, y)


@reads("Cast", limits="Only a constant may be of a type with fewer than 8 bits, or a float of 8.")
def cast_to(
    emit: Emitter, x: Value, *, to: int | str, saturate: int = 1, round_mode: str = "up"
) -> Value:
    """The last two attributes concern only results of 8-bit floats."""
    return _converted(
        emit, x, dtype_named(onnx.TensorProto.DataType.Value(to) if isinstance(to, str) else to)
    )


@reads("CastLike", limits="As `Cast`.")
def cast_like(
    emit: Emitter, x: Value, like: Value, *, saturate: int = 1, round_mode: str = "up"
) -> Value:
    return _converted(emit, x, dtype_of(like))


def _converted(emit: Emitter, x: Value, dtype: str) -> Value:
    require(dtype in TYPES, f"a cast to {dtype} is not supported")
    require(dtype_of(x) != "object", "a cast from string is not supported")
    return cast(emit, x, dtype)
