"""Conversions, products of integers, and the QOperator format."""

import numpy as np

from tests.models.readers.onnx.graphs import exactly, flags, floats, ints, microsoft, op


def unsigned(*shape):
    return ints(*shape, low=0, high=255, dtype="uint8")


def signed(*shape):
    """Without VNNI, ONNX Runtime's sums of two products saturate where weights take all 8 bits."""
    return ints(*shape, low=-63, high=63, dtype="int8").stored


def meaning(scale, zero=120):
    return scale, np.uint8(zero)


TIES = exactly([-999, -1.25, -0.75, -0.25, 0.25, 0.75, 1.25, 999])
BLOCKS = [[0.1, 0.2], [0.3, 0.05]]

CONVERSIONS = [
    op("QuantizeLinear", TIES, 0.5, np.int8(3)),
    op("QuantizeLinear", floats(2, 3), [0.01, 0.02, 0.03]),
    op("QuantizeLinear", floats(2, 5), BLOCKS, np.int8([[1, 2], [3, 4]]), block_size=3),
    microsoft("QuantizeLinear", TIES, 0.01, np.int16(-5)),
    op("DequantizeLinear", unsigned(2, 3), [0.1, 0.2], np.uint8([3, 200]), axis=0),
    op("DequantizeLinear", ints(2, 5, dtype="int8"), BLOCKS, block_size=3),
    microsoft("DequantizeLinear", ints(5, low=0, high=65535, dtype="uint16"), 0.1, np.uint16(9)),
    op("DynamicQuantizeLinear", floats(3, 4)).having(outputs=3),
    op("MatMulInteger", unsigned(3, 4), signed(4, 2), unsigned(), np.int8([1, -2])),
    microsoft("MatMulInteger16", ints(3, 4, dtype="int16"), ints(4, 2, dtype="int16")),
    op("ConvInteger", unsigned(1, 2, 4, 4), unsigned(3, 2, 2, 2), np.uint8(7), pads=[1, 0, 0, 1]),
]

IMAGE, ROWS = (unsigned(1, 2, 4, 5), *meaning(0.02)), (unsigned(3, 4), *meaning(0.02))
OTHER, RESULT = (unsigned(3, 4), *meaning(0.03, 100)), meaning(0.04, 110)
BY_CHANNEL = [0.01, 0.02, 0.015], np.zeros(3, "int8")
BIAS = ints(3, low=-999, high=999).stored

_QOPERATORS = [
    op("QLinearConv", *IMAGE, signed(3, 2, 3, 3), *BY_CHANNEL, *RESULT, BIAS, pads=[1] * 4),
    op("QLinearMatMul", *ROWS, signed(4, 3), *BY_CHANNEL, *RESULT),
    microsoft("QGemm", *ROWS, signed(3, 4), *BY_CHANNEL, BIAS, *RESULT, transB=1),
    microsoft("QLinearAdd", *ROWS, *OTHER, *RESULT),
    microsoft("QLinearMul", *ROWS, *OTHER, *RESULT),
    microsoft("QLinearWhere", flags(3, 4), *ROWS, *OTHER, *RESULT),
    microsoft("QLinearConcat", *RESULT, *ROWS, *OTHER, axis=1),
    microsoft("QLinearSigmoid", *ROWS, *meaning(1 / 256, 0)),
    microsoft("QLinearLeakyRelu", *ROWS, *RESULT, alpha=0.3),
    microsoft("QLinearSoftmax", *ROWS, *meaning(1 / 256, 0), opset=13),
    microsoft("QLinearAveragePool", *IMAGE, *RESULT, kernel_shape=[2, 3], pads=[1, 0, 0, 1]),
    microsoft("QLinearGlobalAveragePool", *IMAGE, *RESULT, channels_last=1),
]
QOPERATORS = [case.having(steps=1) for case in _QOPERATORS]
