"""Functions of several tensors, by element, which broadcast as in NumPy."""

import functools
from collections.abc import Mapping

import numpy as np
from tvm.relax import op as R

from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.common.arithmetic import cast, clip, divide, power, remainder
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.folding import Operator
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value, dtype_of, is_float, rank_of

_WITH_ACTIVATION: Mapping[str, Operator] = {"ADD": R.add, "MUL": R.multiply, "SUB": R.subtract}
_COMPARISONS: Mapping[str, Operator] = {
    "EQUAL": R.equal, "GREATER": R.greater, "GREATER_EQUAL": R.greater_equal, "LESS": R.less,
    "LESS_EQUAL": R.less_equal, "NOT_EQUAL": R.not_equal,
}  # fmt: skip
_LOGIC: Mapping[str, Operator] = {
    "BITWISE_XOR": R.bitwise_xor, "LOGICAL_AND": R.logical_and, "LOGICAL_NOT": R.logical_not,
    "LOGICAL_OR": R.logical_or,
}  # fmt: skip
_BY_ZERO = "An integer divided by 0 gives 0."


@reads(*_WITH_ACTIVATION)
def with_activation(node: Node) -> Value:
    result = node.emit(_WITH_ACTIVATION[node.kind], node.real(0), node.real(1))
    return node.result(node.activated(result))


@reads("DIV", limits=_BY_ZERO)
def division(node: Node) -> Value:
    return node.result(node.activated(divide(node.emit, node.real(0), node.real(1))))


@reads("FLOOR_DIV", "FLOOR_MOD", limits=_BY_ZERO)
def floor_division(node: Node) -> Value:
    part = divide if node.kind == "FLOOR_DIV" else remainder
    return part(node.emit, node.stored(0), node.stored(1), floor=True)


@reads("POW")
def raised(node: Node) -> Value:
    return node.result(power(node.emit, node.real(0), node.real(1)))


@reads("ATAN2")
def angle(node: Node) -> Value:
    return node.result(node.emit(R.atan2, node.floats(0), node.floats(1)))


@reads("SQUARED_DIFFERENCE")
def squared_difference(node: Node) -> Value:
    return node.result(node.emit(R.square, node.emit(R.subtract, node.real(0), node.real(1))))


@reads("ADD_N")
def total(node: Node) -> Value:
    add = functools.partial(node.emit, R.add)
    return node.result(functools.reduce(add, map(node.real, node.positions)))


@reads("MAXIMUM", "MINIMUM", limits="Where either operand is NaN, the result is the second.")
def extreme(node: Node) -> Value:
    emit, a, b, is_maximum = node.emit, node.stored(0), node.stored(1), node.kind == "MAXIMUM"
    if is_float(a):
        return emit(R.where, emit(R.greater if is_maximum else R.less, a, b), a, b)
    return emit(R.maximum if is_maximum else R.minimum, a, b)


@reads(*_COMPARISONS)
def comparison(node: Node) -> Value:
    return compared(node.emit, _COMPARISONS[node.kind], node.real(0), node.real(1))


def compared(emit: Emitter, relation: Operator, *operands: Value) -> Value:
    """TVM would compare booleans as if they were floats."""
    return emit(
        relation, *(cast(emit, x, "uint8") if dtype_of(x) == "bool" else x for x in operands)
    )


@reads(*_LOGIC)
def logic(node: Node) -> Value:
    return node.emit(_LOGIC[node.kind], *map(node.stored, node.positions))


@reads("RIGHT_SHIFT")
def right_shift(node: Node) -> Value:
    x = node.stored(0)
    distance = clip(node.emit, node.stored(1), 0, np.iinfo(dtype_of(x)).bits - 1)
    return node.emit(R.right_shift, x, distance)


@reads("SELECT", "SELECT_V2")
def select(node: Node) -> Value:
    """The older one lays a vector of conditions along the first axis."""
    condition, a, b = map(node.stored, range(3))
    if node.kind == "SELECT" and rank_of(condition) == 1 < rank_of(a):
        condition = movement.along(node.emit, condition, 0, rank_of(a))
    return node.emit(R.where, condition, a, b)
