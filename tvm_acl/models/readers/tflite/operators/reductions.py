"""Reductions, and the normalizations that are made of them."""

from collections.abc import Mapping

from tvm.relax import op as R

from tvm_acl.models.readers.common import movement, reductions, sliding
from tvm_acl.models.readers.common.arithmetic import cast, in_f32, scaled
from tvm_acl.models.readers.common.reductions import Reduction, reduce
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value, axis_in, dtype_of, rank_of, shape_of

_OF_REAL_VALUES: Mapping[str, Reduction] = {"MEAN": "mean", "REDUCE_PROD": "prod", "SUM": "sum"}
_OF_STORED_VALUES: Mapping[str, Reduction] = {
    "REDUCE_ALL": "min", "REDUCE_ANY": "max", "REDUCE_MAX": "max", "REDUCE_MIN": "min",
}  # fmt: skip
_LEAST_NORM = 1e-6


@reads(*_OF_REAL_VALUES)
def of_real_values(node: Node) -> Value:
    return node.result(_reduced(node, node.real(0), _OF_REAL_VALUES[node.kind]))


@reads(*_OF_STORED_VALUES)
def of_stored_values(node: Node) -> Value:
    return _reduced(node, node.stored(0), _OF_STORED_VALUES[node.kind])


def _reduced(node: Node, x: Value, kind: Reduction) -> Value:
    """An axis may be named twice, and a scalar's axes are not looked at."""
    named = node.integers(1, "axes") if rank_of(x) else ()
    axes = sorted({axis_in(rank_of(x), axis) for axis in named})
    return reduce(node.emit, x, kind, axes, bool(node.option("keep_dims")))


@reads("ARG_MAX", "ARG_MIN")
def position(node: Node) -> Value:
    emit, x, axis = node.emit, node.stored(0), node.integer(1, "axis")
    x = cast(emit, x, "uint8") if dtype_of(x) == "bool" else x
    place = reductions.arg_extreme(emit, x, "max" if node.kind == "ARG_MAX" else "min", axis)
    return cast(emit, place, node.output.dtype)


@reads("CUMSUM")
def cumulative_sum(node: Node) -> Value:
    exclusive, reverse = bool(node.option("exclusive")), bool(node.option("reverse"))
    axis = node.integer(1, "axis")
    sums = reductions.cumulative(node.emit, node.real(0), "sum", axis, exclusive, reverse)
    return node.result(sums)


@reads("SOFTMAX")
def softmax(node: Node) -> Value:
    x = scaled(node.emit, node.floats(0), node.number("beta"))
    return node.result(node.emit(R.nn.softmax, x, axis=-1))


@reads("LOG_SOFTMAX")
def log_softmax(node: Node) -> Value:
    return node.result(node.emit(R.nn.log_softmax, node.floats(0), axis=-1))


@reads("L2_NORMALIZATION")
def l2_normalization(node: Node) -> Value:
    emit = node.emit

    def formula(x: Value) -> Value:
        norm = emit(R.sqrt, reduce(emit, emit(R.square, x), "sum", [-1], keepdims=True))
        return emit(R.divide, x, emit(R.maximum, norm, _LEAST_NORM))

    return node.result(node.activated(in_f32(emit, node.floats(0), formula)))


@reads("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(node: Node) -> Value:
    emit, x = node.emit, node.floats(0)
    channels = shape_of(x)[-1]
    radius = min(node.option("radius"), channels)
    squares = movement.reshape(emit, emit(R.square, x), (-1, 1, channels))
    window = [sliding.Slide(2 * radius + 1, before=radius, after=radius)]
    sums = movement.reshape(emit, sliding.pool(emit, squares, "sum", window), shape_of(x))
    base = scaled(emit, sums, node.number("alpha"), node.number("bias"))
    return node.result(emit(R.multiply, x, emit(R.power, base, -node.number("beta"))))
