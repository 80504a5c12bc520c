"""The QOperator format.

Each operator is read as dequantize, its float twin, and quantize, just as a QDQ model spells it.
The rules in rewrite/integers.py then make one integer layer of the three.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from tvm.relax import op as R

from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.common.arithmetic import (
    cast,
    scaled,
)
from tvm_acl.models.readers.common.sliding import image_of, pool
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.onnx import activations, products, sliding
from tvm_acl.models.readers.onnx.node import (
    Attribute,
    Ints,
    Node,
    reads,
    reads_microsoft,
    shares_attributes,
)
from tvm_acl.models.readers.onnx.quantized import dequantize, quantize
from tvm_acl.models.readers.values import (
    Value,
    dtype_of,
)


@reads("QLinearConv")
@shares_attributes(sliding.conv)
def conv(
    emit: Emitter,
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weights: Value,
    weights_scale: Value,
    weights_zero: Value,
    scale: Value,
    zero: Value,
    bias: Value | None = None,
    *,
    node: Node,
    **geometry: Attribute,
) -> Value:
    real = dequantize(emit, x, x_scale, x_zero, node=node)
    weights = dequantize(emit, weights, weights_scale, weights_zero, node=node, axis=0)
    if bias is not None:
        bias = dequantize(emit, bias, emit(R.multiply, x_scale, weights_scale), node=node, axis=0)
    return quantize(
        emit, sliding.conv(emit, real, weights, bias, **geometry), scale, zero, node=node
    )


@reads("QLinearMatMul")
def matmul(
    emit: Emitter,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    scale: Value,
    zero: Value,
    *,
    node: Node,
) -> Value:
    a = dequantize(emit, a, cast(emit, a_scale, "float32"), a_zero, node=node, axis=-2)
    b = dequantize(emit, b, cast(emit, b_scale, "float32"), b_zero, node=node, axis=-1)
    return quantize(emit, emit(R.matmul, a, b), scale, zero, node=node, axis=-2)


@reads_microsoft("QGemm")
def gemm(
    emit: Emitter,
    a: Value,
    a_scale: Value,
    a_zero: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value,
    c: Value | None = None,
    scale: Value | None = None,
    zero: Value | None = None,
    *,
    node: Node,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a = dequantize(emit, a, a_scale, a_zero, node=node)
    b = dequantize(emit, b, b_scale, b_zero, node=node, axis=0 if transB else 1)
    if c is not None:
        steps = scaled(emit, emit(R.multiply, a_scale, b_scale), alpha)
        c = emit(R.multiply, cast(emit, c, "float32"), steps)
    real = products.gemm(emit, a, b, c, alpha=alpha, transA=transA, transB=transB)
    return real if scale is None else quantize(emit, real, scale, zero, node=node)


@reads_microsoft("QLinearAdd", "QLinearMul")
def binary(emit: Emitter, *operands: Value, node: Node) -> Value:
    a, b = _real(emit, node, operands[:3]), _real(emit, node, operands[3:6])
    real = emit(R.add if node.operator == "QLinearAdd" else R.multiply, a, b)
    return _stored(emit, node, real, operands[6:], operands[0])


@reads_microsoft("QLinearWhere")
def where(emit: Emitter, condition: Value, *operands: Value, node: Node) -> Value:
    a, b = _real(emit, node, operands[:3]), _real(emit, node, operands[3:6])
    return _stored(emit, node, emit(R.where, condition, a, b), operands[6:], operands[0])


@reads_microsoft("QLinearConcat")
def concat(
    emit: Emitter, scale: Value, zero: Value, *operands: Value, node: Node, axis: int
) -> Value:
    parts = [_real(emit, node, operands[n : n + 3]) for n in range(0, len(operands), 3)]
    return quantize(emit, movement.concat(emit, parts, axis), scale, zero, node=node)


@reads_microsoft("QLinearSigmoid")
def sigmoid(emit: Emitter, *operands: Value, node: Node) -> Value:
    return _through(emit, node, operands, lambda x: emit(R.sigmoid, x))


@reads_microsoft("QLinearLeakyRelu")
def leaky_relu(emit: Emitter, *operands: Value, node: Node, alpha: float = 0.01) -> Value:
    return _through(emit, node, operands, lambda x: activations.leaky_relu(emit, x, alpha=alpha))


@reads_microsoft("QLinearSoftmax")
def softmax(emit: Emitter, *operands: Value, node: Node, opset: int, axis: int = -1) -> Value:
    twin = activations.softmax if opset >= 13 else activations.softmax_of_rows
    as_float = dataclasses.replace(node, operator="Softmax")
    return _through(emit, node, operands, lambda x: twin(emit, x, node=as_float, axis=axis))


@reads_microsoft("QLinearAveragePool", "QLinearGlobalAveragePool")
def average_pool(
    emit: Emitter,
    *operands: Value,
    node: Node,
    auto_pad: sliding.AutoPad = "NOTSET",
    ceil_mode: int = 0,
    channels_last: int = 0,
    count_include_pad: int = 0,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> Value:
    last = bool(channels_last)
    image = image_of(operands[0], last)
    window = sliding.window_of(image, kernel_shape or image, strides, (), pads, auto_pad)
    options = {"ceil_mode": bool(ceil_mode), "count_pads": bool(count_include_pad)}
    return _through(
        emit, node, operands, lambda x: pool(emit, x, "mean", window, channels_last=last, **options)
    )


def _through(
    emit: Emitter, node: Node, operands: Sequence[Value], twin: Callable[[Value], Value]
) -> Value:
    """For an operator of one tensor."""
    return _stored(emit, node, twin(_real(emit, node, operands[:3])), operands[3:], operands[0])


def _real(emit: Emitter, node: Node, operands: Sequence[Value]) -> Value:
    """From a tensor, its scale and any zero point."""
    return dequantize(emit, *operands, node=node)


def _stored(emit: Emitter, node: Node, real: Value, meaning: Sequence[Value], like: Value) -> Value:
    scale, zero = meaning if len(meaning) == 2 else (*meaning, np.zeros((), dtype_of(like)))
    return quantize(emit, real, scale, zero, node=node)
