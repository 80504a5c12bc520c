"""Functions of one tensor, by element."""

from collections.abc import Mapping

from tvm.relax import op as R

from tvm_acl.models.readers.common import activations
from tvm_acl.models.readers.common.arithmetic import clip
from tvm_acl.models.readers.folding import Operator
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value

_OF_FLOATS: Mapping[str, Operator] = {
    "CEIL": R.ceil, "COS": R.cos, "EXP": R.exp, "FLOOR": R.floor, "LOG": R.log,
    "LOGISTIC": R.sigmoid, "ROUND": R.round, "RSQRT": R.rsqrt, "SIN": R.sin, "SQRT": R.sqrt,
    "TANH": R.tanh,
}  # fmt: skip
_OF_NUMBERS: Mapping[str, Operator] = {
    "ABS": R.abs, "NEG": R.negative, "SIGN": R.sign, "SQUARE": R.square,
}  # fmt: skip
_CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}


@reads(*_OF_FLOATS)
def of_floats(node: Node) -> Value:
    return node.result(node.emit(_OF_FLOATS[node.kind], node.floats(0)))


@reads(*_OF_NUMBERS)
def of_numbers(node: Node) -> Value:
    return node.result(node.emit(_OF_NUMBERS[node.kind], node.real(0)))


@reads(*_CLAMPS)
def clamp(node: Node) -> Value:
    return node.result(clip(node.emit, node.real(0), *_CLAMPS[node.kind]))


@reads("ELU")
def elu(node: Node) -> Value:
    return node.result(activations.elu(node.emit, node.floats(0)))


@reads("GELU")
def gelu(node: Node) -> Value:
    is_tanh = bool(node.option("approximate"))
    return node.result(activations.gelu(node.emit, node.floats(0), is_tanh))


@reads("HARD_SWISH")
def hard_swish(node: Node) -> Value:
    return node.result(activations.hard_swish(node.emit, node.floats(0)))


@reads("LEAKY_RELU")
def leaky_relu(node: Node) -> Value:
    return node.result(activations.leaky_relu(node.emit, node.floats(0), node.number("alpha")))


@reads("PRELU")
def prelu(node: Node) -> Value:
    return node.result(activations.prelu(node.emit, node.floats(0), node.floats(1)))
