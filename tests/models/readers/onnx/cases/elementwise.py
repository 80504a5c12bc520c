"""Arithmetic and activations."""

import numpy as np
from onnx import TensorProto

from tests.models.readers.onnx.graphs import exactly, flags, floats, ints, microsoft, op, weights

INF, NAN = np.inf, np.nan
PLAIN = [-30, -2.5, -1.5, -1, -0.5, -1e-3, 0, 1e-3, 0.3, 0.5, 1, 1.5, 2.5, 7, 30]
FINITE = exactly([*PLAIN, -200, 200, NAN])
WILD = exactly([*PLAIN, -200, 200, -INF, INF, NAN])
ACROSS = exactly([[-1], [0], [0.5], [INF], [NAN]])
"""Broadcast against the others, it gives every pair."""
X, WHOLE = floats(2, 3, 4), ints(3, 5)
DIVISORS = exactly([-4, -1, 1, 3, 7], "int32")
BYTES = ints(3, 5, low=0, high=255, dtype="uint8")


def hashed(dtype, factor):
    """The product overflows."""
    product = op("Mul", op("Abs", ints(9, low=-999, dtype=dtype)), np.array(factor, dtype))
    return op("Mod", product, np.array(13, dtype))


_UNARY = (
    "Abs", "Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh", "Ceil", "Cos", "Cosh", "Erf", "Exp",
    "Floor", "IsInf", "IsNaN", "Log", "Neg", "Reciprocal", "Round", "Sign", "Sin", "Sinh", "Sqrt",
    "Tan",
)  # fmt: skip
_BINARY = (
    "Add", "Sub", "Mul", "Div", "Pow", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual",
    "Max", "Min",
)  # fmt: skip

ARITHMETIC = [
    *(op(name, WILD) for name in _UNARY),
    *(op(name, WILD, ACROSS) for name in _BINARY),
    *(op(name, flags(3, 4), flags(4)) for name in ("And", "Or", "Xor")),
    *(op(f"Bitwise{name}", WHOLE, ints(5)) for name in ("And", "Or", "Xor")),
    op("Not", op("Equal", WILD, WILD)),
    op("Equal", flags(3, 4), flags(4)),
    op("Acos", floats(5, low=-1, high=1, dtype="float16")),
    op("BitwiseNot", WHOLE),
    op("IsInf", WILD, detect_negative=0),
    op("Sub", WILD, WILD),
    op("Mul", WILD, 0.0),
    op("Div", WHOLE, DIVISORS),
    op("Mod", WHOLE, DIVISORS),
    op("Mod", WHOLE, DIVISORS, fmod=1),
    op("Mod", X, floats(4, low=0.5), fmod=1),
    op("Gather", floats(13), hashed("int32", 1_000_000_007)),
    hashed("int64", 6_364_136_223_846_793_005),
    op("Less", op("Add", op("Relu", ints(9, dtype="int8")), np.int8(125)), np.int8(0)),
    op("Pow", X, np.int64(3)),
    op("Pow", WHOLE, ints(5, low=0, high=4)),
    op("Sum", X, floats(4), floats(3, 1)),
    op("Mean", X, floats(4), floats(3, 1)),
    op("BitShift", BYTES, ints(5, low=0, high=7, dtype="uint8"), direction="LEFT"),
    op("BitShift", BYTES, ints(5, low=0, high=7, dtype="uint8"), direction="RIGHT"),
    op("Where", flags(3, 1), X, floats(4)),
    op("Cast", WILD, to=TensorProto.BOOL),
    op("Cast", floats(9, low=-9, high=9), to=TensorProto.INT32),
    op("Cast", ints(9, low=-999, high=999), to=TensorProto.INT8),
    op("CastLike", WILD, np.float16(0)),
    op("Mul", X, floats(2), broadcast=1, axis=0).having(
        opset=6, twin=op("Mul", X, op("Reshape", floats(2), [2, 1, 1]))
    ),
]

_PLAIN = ("Relu", "Sigmoid", "Tanh", "Softplus", "LeakyRelu", "Elu", "Selu", "ThresholdedRelu")

ACTIVATIONS = [
    *(op(name, WILD) for name in _PLAIN),
    *(op(name, FINITE) for name in ("HardSwish", "Mish", "Softsign", "HardSigmoid", "Gelu")),
    *(microsoft(name, FINITE) for name in ("Gelu", "QuickGelu")),
    op("Gelu", FINITE, approximate="tanh"),
    op("Celu", X, alpha=1.5),
    op("Shrink", X, bias=0.25, lambd=0.75),
    op("Swish", X, alpha=0.5).at(24),
    op("LeakyRelu", WILD, alpha=2.0),
    op("PRelu", X, weights(3, 1)),
    op("Clip", WILD, -1.0, 2.0),
    op("Clip", FINITE, None, floats()),
    op("Clip", FINITE, 1.0, -1.0),
    op("Clip", WHOLE, np.int32(-3), np.int32(4)),
    op("Clip", FINITE, min=-0.5).at(9),
    microsoft("BiasGelu", X, weights(4)),
    microsoft("FastGelu", X, weights(4)),
    op("Softmax", X, axis=1),
    op("LogSoftmax", X),
    op("Hardmax", X, axis=0),
    *(op(name, X).at(9) for name in ("Softmax", "LogSoftmax", "Hardmax")),
    op("Dropout", X, 0.5, False).having(outputs=2),
]
