"""Normalizations."""

from typing import Literal

from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement, reductions, sliding
from tvm_acl.models.readers.common.arithmetic import cast, in_f32, scaled
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.onnx.node import Ints, Node, reads
from tvm_acl.models.readers.values import Value, axis_in, dtype_of, rank_of, shape_of, size_of


@reads("BatchNormalization", limits="Not in training mode.")
def batch_norm(
    emit: Emitter,
    x: Value,
    scale: Value,
    bias: Value,
    mean: Value,
    variance: Value,
    *,
    node: Node,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    is_test: int = 1,
    training_mode: Literal[0] = 0,
) -> Value:
    require(not any(node.outputs[1:]), "with its statistics as outputs, it is in training mode")
    operands = [scale, bias, mean, variance]
    if rank_of(x) > 1:
        operands = [
            y if rank_of(y) > 1 else movement.along(emit, y, 1, rank_of(x)) for y in operands
        ]
    scale, bias, mean, variance = operands
    return reductions.batch_norm(emit, x, scale, bias, mean, variance, epsilon)


@reads("LayerNormalization")
def layer_norm(
    emit: Emitter,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    node: Node,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: Literal[1] = 1,
) -> list[Value]:
    result = reductions.layer_norm(emit, x, scale, bias, axis, epsilon)
    if not any(node.outputs[1:]):
        return [result]
    mean, variance = reductions.moments(emit, x, range(axis_in(rank_of(x), axis), rank_of(x)))
    statistics = mean, emit(R.rsqrt, emit(R.add, variance, epsilon))
    return [result, *(cast(emit, y, "float32") for y in statistics)]


@reads("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    emit: Emitter,
    x: Value,
    scale: Value,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    if dtype_of(scale) == dtype_of(x):
        return reductions.rms_norm(emit, x, scale, axis, epsilon)
    normal = reductions.rms_norm(emit, x, None, axis, epsilon)
    return emit(R.multiply, cast(emit, normal, dtype_of(scale)), scale)


@reads("InstanceNormalization")
def instance_norm(
    emit: Emitter, x: Value, scale: Value, bias: Value, *, epsilon: float = 1e-5
) -> Value:
    return reductions.group_norm(emit, x, scale, bias, shape_of(x)[axis_in(rank_of(x), 1)], epsilon)


@reads("GroupNormalization", since=18)
def group_norm(
    emit: Emitter,
    x: Value,
    scale: Value,
    bias: Value,
    *,
    node: Node,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    """Before opset 21, a scale and a bias go with each group and not with each channel."""
    if node.opset < 21 and size_of(scale) == num_groups:
        channels = shape_of(x)[1]
        groups = emit.count(channels) * num_groups // channels
        scale, bias = (emit(R.take, y, groups, axis=0, mode="clip") for y in (scale, bias))
    return reductions.group_norm(emit, x, scale, bias, num_groups, epsilon)


@reads("MeanVarianceNormalization", since=9)
def mean_variance(
    emit: Emitter, x: Value, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Value:
    def formula(x: Value) -> Value:
        mean, variance = reductions.moments(emit, x, axes or range(rank_of(x)))
        spread = emit(R.add, emit(R.sqrt, variance), epsilon)
        return emit(R.divide, emit(R.subtract, x, mean), spread)

    return in_f32(emit, x, formula)


@reads("LpNormalization")
def lp_norm(emit: Emitter, x: Value, *, axis: int = -1, p: Literal[1, 2] = 2) -> Value:
    def formula(x: Value) -> Value:
        total = reductions.reduce(emit, emit(R.abs if p == 1 else R.square, x), "sum", [axis], True)
        norm = total if p == 1 else emit(R.sqrt, total)
        return emit(R.where, emit(R.equal, norm, 0), 0, emit(R.divide, x, norm))

    return in_f32(emit, x, formula)


@reads("LRN")
def local_response(
    emit: Emitter, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1
) -> Value:
    def formula(x: Value) -> Value:
        image = movement.reshape(emit, emit(R.square, x), (shape_of(x)[0], 1, shape_of(x)[1], -1))
        window = [sliding.Slide(size).padded(size - 1), sliding.Slide(1)]
        sums = movement.reshape(emit, sliding.pool(emit, image, "sum", window), shape_of(x))
        return emit(R.divide, x, emit(R.power, scaled(emit, sums, alpha / size, bias), beta))

    return in_f32(emit, x, formula)
