import numpy as np

from tests.models.readers.tflite.draws import ANY, Q8, QUANTIZED, case


@case("ABS", "float32 q8 q16 int32")
@case("NEG SIGN", "float32 int32")
@case("CEIL COS FLOOR SIN SQUARE", "float32")
@case("ELU", "float32 q8")
@case("EXP", "float32 q8 q16")
@case("HARD_SWISH RELU_0_TO_1 RELU_N1_TO_1", f"float32 {Q8}")
@case("RELU RELU6", f"float32 {QUANTIZED}")
@case("LOGICAL_NOT", "bool")
def unary(d):
    d.apply([d.given(d.shape())])


@case("LOG RSQRT SQRT", "float32 q8 q16")
def of_a_positive(d):
    d.apply([d.given(d.shape(), positive=True)])


@case("ROUND", "float32")
def with_ties(d):
    d.apply([d.given([24], values=d.random.integers(-20, 20, 24) / 4)])


@case("LOGISTIC TANH", f"float32 {QUANTIZED}")
def with_a_fixed_scale(d):
    scale, zero_point = (1 / 256, -128) if d.kind == "LOGISTIC" else (1 / 128, 0)
    if d.dtype == "q16":
        scale, zero_point = 2**-15, 0
    x = d.given(d.shape(), scale=d.pick(None, 2**-12) if d.dtype == "q16" else None)
    d.apply([x], d.result(scale=scale, zero_point=zero_point))


@case("GELU", f"float32 {QUANTIZED}")
def gelu(d):
    for approximate in (False, True):
        d.apply([d.given(d.shape())], None, "Gelu", approximate=approximate)


@case("LEAKY_RELU", f"float32 {QUANTIZED}")
def leaky_relu(d):
    d.apply([d.given(d.shape())], None, "LeakyRelu", alpha=d.pick(0.0, 0.1, 0.3, 1.5))


def pair(d, positive=False, **second):
    shape = d.shape()
    shapes = [d.pick(shape, d.broadcastable(shape)), d.pick(shape, d.broadcastable(shape))]
    first = d.given(shapes[0], positive=positive)
    return [first, d.operand(shapes[1], **second)]


@case("PRELU", f"float32 {Q8}")
def prelu(d):
    shape = d.shape(2)
    d.apply([d.given(shape), d.operand(d.broadcastable(shape), scale=0.01)])


@case("ADD MUL SUB", ANY)
def fused_arithmetic(d):
    d.apply(pair(d), None, d.kind.title(), **d.activation())


def divisors(d, shape):
    values = d.random.choice([-7, -3, -2, -1, 1, 2, 5], shape)
    return d.operand(shape, values=values) if "int" in d.dtype else d.operand(shape, positive=True)


@case("DIV", "float32 int32 qu8")
def division(d):
    shape = d.shape()
    operands = [d.given(shape), divisors(d, d.broadcastable(shape))]
    d.apply(operands, None, "Div", **d.activation())


@case("FLOOR_DIV FLOOR_MOD", "float32 int32 int16 int8")
def floor_division(d):
    shape = d.shape()
    sizes = d.broadcastable(shape)
    d.apply([d.given(shape), d.operand(sizes, values=d.random.choice([-7, -2, -1, 1, 3], sizes))])


@case("POW", "float32 int32")
def power(d):
    shape = d.shape()
    if d.dtype == "float32" and d.flag():
        d.apply([d.given(shape, positive=True), d.operand(d.broadcastable(shape))])
    else:
        d.apply([d.given(shape), d.operand(shape, values=d.random.integers(0, 10, shape))])


@case("SQUARED_DIFFERENCE", "float32 int32 q8")
def squared_difference(d):
    d.apply(pair(d), d.result(scale=0.3))


@case("MAXIMUM MINIMUM", ANY)
@case("LOGICAL_AND LOGICAL_OR", "bool")
@case("BITWISE_XOR", "int8 uint8 int16 int32 uint32")
def binary(d):
    shape = d.shape()
    x = d.given(shape)
    d.move([x, d.operand(d.broadcastable(shape), like=x)])


@case("ATAN2", "float32")
def atan2(d):
    shape = d.shape()
    d.apply([d.given(shape), d.operand(shape)])


@case("RIGHT_SHIFT", "int8 uint8 int16 int32 uint32")
def right_shift(d):
    shape, limits = d.shape(), np.iinfo(d.dtype)
    x = d.given(shape, values=d.random.integers(limits.min, limits.max, shape))
    d.apply([x, d.operand(shape, values=d.random.integers(-3 * bool(limits.min), 40, shape))])


@case("EQUAL NOT_EQUAL", f"float32 {Q8} int32 int64 bool")
@case("GREATER GREATER_EQUAL LESS LESS_EQUAL", f"float32 {Q8} int32 int64")
def comparison(d):
    shape = d.shape()
    x = d.given(shape)
    near = np.where(d.random.integers(0, 2, shape), d.values[x], d.values[x].flat[0])
    d.apply([x, d.operand(shape, values=near, like=x)], d.result("bool"))
    d.apply(pair(d), d.result("bool"))


@case("ADD_N", "float32 int32")
def add_n(d):
    shape = d.shape()
    d.apply([d.given(shape), *(d.operand(shape) for _ in range(d.size(1, 3)))])


@case("SELECT SELECT_V2", ANY)
def select(d):
    shape = d.shape()
    chooser = d.pick(shape, shape[:1], []) if d.kind == "SELECT" else d.broadcastable(shape)
    x = d.given(shape)
    other = d.operand(shape if d.kind == "SELECT" else d.broadcastable(shape), like=x)
    d.apply([d.given(chooser, "bool"), x, other], d.result(like=x))


@case("CAST", "float32 float16 int8 uint8 int16 int32 int64 bool")
def cast(d):
    dtype = d.pick("float32", "float16", "uint8", "int16", "int32", "int64", "bool")
    d.apply([d.given(d.shape(), positive=dtype == "uint8")], d.result(dtype))


@case("BITCAST", "float32 int32 int16 uint8")
def bitcast(d):
    dtype = d.pick("int32", "uint32", "int16", "uint8")
    parts = np.dtype(dtype).itemsize // np.dtype(d.dtype).itemsize
    d.apply([d.given(d.shape() + [parts] * (parts > 1))], d.result(dtype))


@case("QUANTIZE", f"float32 {QUANTIZED}")
def quantize(d):
    shape = d.shape()
    result = d.result(d.pick("q8", "q16", "q8" if d.dtype == "q16" else "qu8"))
    if d.dtype == "float32" and d.flag():
        axis = d.size(0, len(shape) - 1)
        d.quantize(result, d.scales(result) * d.random.uniform(1, 2, shape[axis]), 0, axis)
    d.apply([d.given(shape)], result)


@case("DEQUANTIZE", f"float16 {QUANTIZED}")
def dequantize(d):
    shape = d.shape()
    x = d.operand(shape)
    if d.dtype == "q8" and d.flag():
        axis = d.size(0, len(shape) - 1)
        d.quantize(x, d.random.uniform(0.01, 0.1, shape[axis]), 3, axis)
    d.apply([x], d.result("float32"))


@case("FAKE_QUANT", "float32")
def fake_quant(d):
    least, most = d.pick(-3.1, -0.7, 0.0, 0.4), d.pick(0.9, 2.3, 6.0)
    d.apply([d.given(d.shape())], None, "FakeQuant", min=least, max=most, numBits=d.pick(4, 8))


@case("BUCKETIZE", "float32 int32 int64")
def bucketize(d):
    boundaries = sorted(map(float, d.sizes(d.size(), -4, 4)))
    d.apply([d.given(d.shape())], d.result("int32"), "Bucketize", boundaries=boundaries)


@case("RFFT2D REAL IMAG COMPLEX_ABS", "float32")
def spectrum(d):
    x, whole = d.given(d.shape(0, 1) + d.sizes(2, 2, 9)), d.empty(dtype="complex64")
    d.operator("RFFT2D", [x, d.integers([d.pick(2, 4, 8), d.pick(2, 4, 8)])], [whole])
    for kind in ("REAL", "IMAG") if d.kind == "RFFT2D" else (d.kind,):
        d.operator(kind, [whole], [d.result()])
