"""Activations."""

from tvm.relax import op as R

from tvm_acl.models.readers.common import activations, movement
from tvm_acl.models.readers.common.arithmetic import clip, scaled
from tvm_acl.models.readers.torch.node import Node, Results, reads
from tvm_acl.models.readers.values import Value

_PLAIN = {
    "hardsigmoid": activations.hard_sigmoid,
    "hardswish": activations.hard_swish,
    "mish": activations.mish,
}


@reads(*_PLAIN)
def plain(node: Node, x: Value) -> Value:
    return _PLAIN[node.operator](node.emit, x)


@reads("relu", "hardtanh")
def clamp(node: Node, x: Value, min_val: float = 0, max_val: float | None = None) -> Value:
    return clip(node.emit, x, min_val, max_val)


@reads("silu")
def silu(node: Node, x: Value) -> Value:
    return node.emit(R.multiply, x, node.emit(R.sigmoid, x))


@reads("gelu")
def gelu(node: Node, x: Value, approximate: str) -> Value:
    return activations.gelu(node.emit, x, tanh=approximate == "tanh")


@reads("leaky_relu")
def leaky_relu(node: Node, x: Value, negative_slope: float) -> Value:
    return activations.leaky_relu(node.emit, x, negative_slope)


@reads("_prelu_kernel")
def prelu(node: Node, x: Value, weight: Value) -> Value:
    return activations.prelu(node.emit, x, weight)


@reads("elu")
def elu(node: Node, x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return scaled(node.emit, activations.elu(node.emit, x, alpha, input_scale), scale)


@reads("celu")
def celu(node: Node, x: Value, alpha: float) -> Value:
    return activations.elu(node.emit, x, alpha, 1 / alpha)


@reads("softplus")
def softplus(node: Node, x: Value, beta: float, threshold: float) -> Value:
    emit, steep = node.emit, scaled(node.emit, x, beta)
    soft = scaled(emit, activations.softplus(emit, steep), 1 / beta)
    return emit(R.where, emit(R.greater, steep, threshold), x, soft)


@reads("log_sigmoid_forward")
def log_sigmoid(node: Node, x: Value) -> Results:
    emit = node.emit
    return [emit(R.negative, activations.softplus(emit, emit(R.negative, x)))]


@reads("threshold")
def threshold(node: Node, x: Value, threshold: float, value: float) -> Value:
    return node.emit(R.where, node.emit(R.less_equal, x, threshold), value, x)


@reads("glu")
def gated(node: Node, x: Value, dim: int) -> Value:
    kept, gate = movement.split(node.emit, x, [node.shape[dim]] * 2, dim)
    return node.emit(R.multiply, kept, node.emit(R.sigmoid, gate))
