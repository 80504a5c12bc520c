"""Softmax and the normalizations."""

import math
from collections.abc import Sequence

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement, reductions
from tvm_acl.models.readers.common.arithmetic import widened
from tvm_acl.models.readers.torch.node import Node, Results, reads
from tvm_acl.models.readers.values import Value, rank_of

_NO_STATISTICS = "Only the first result."


@reads("_softmax", "_log_softmax")
def softmax(node: Node, x: Value, dim: int, half_to_float: bool = False) -> Value:
    operator = R.nn.log_softmax if "log" in node.operator else R.nn.softmax
    return node.emit(operator, node.typed(x), axis=dim)


@reads("_safe_softmax")
def softmax_or_zeros(node: Node, x: Value, dim: int, dtype: object) -> Value:
    emit = node.emit
    is_blind = emit(R.equal, reductions.reduce(emit, x, "max", [dim], True), -math.inf)
    return emit(R.where, is_blind, 0, softmax(node, x, dim))


@reads("native_layer_norm", limits=_NO_STATISTICS)
def layer_norm(
    node: Node,
    x: Value,
    normalized_shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    eps: float,
) -> Results:
    scale, offset = _like_result(node, weight, bias)
    return reductions.layer_norm(node.emit, x, scale, offset, -len(normalized_shape), eps)


@reads("rms_norm")
def rms_norm(
    node: Node, x: Value, normalized_shape: Sequence[int], weight: Value | None, eps: float | None
) -> Value:
    default = float(np.finfo("float64" if node.dtype == "float64" else "float32").eps)
    (scale,), epsilon = _like_result(node, weight), default if eps is None else eps
    return reductions.rms_norm(node.emit, x, scale, -len(normalized_shape), epsilon)


@reads("native_group_norm", limits=_NO_STATISTICS)
def group_norm(
    node: Node,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> Results:
    scale, offset = _like_result(node, weight, bias)
    return reductions.group_norm(node.emit, x, scale, offset, group, eps)


@reads(
    "batch_norm",
    "native_batch_norm",
    "_native_batch_norm_legit",
    "_native_batch_norm_legit_no_training",
    limits=f"{_NO_STATISTICS} No running statistics are updated.",
)
def batch_norm(
    node: Node,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    momentum: float,
    eps: float,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    training: bool = False,
) -> Results:
    """Instance norm is this in training mode, without running statistics."""
    emit, rank = node.emit, rank_of(x)
    if training:
        require(running_mean is None, "it is in training mode: export the model after eval()")
        mean, variance = reductions.moments(emit, x, [0, *range(2, rank)])
        x, mean = emit(R.subtract, widened(emit, x), mean), np.array(0.0)
    else:
        mean, variance = (movement.along(emit, y, 1, rank) for y in (running_mean, running_var))
    scale = np.array(1.0) if weight is None else movement.along(emit, weight, 1, rank)
    offset = np.array(0.0) if bias is None else movement.along(emit, bias, 1, rank)
    return reductions.batch_norm(emit, x, scale, offset, mean, variance, eps)


def _like_result(node: Node, *parameters: Value | None) -> list[Value | None]:
    return [None if x is None else node.typed(x) for x in parameters]
