"""Random graphs of several operators, where the rules that fuse them could go wrong."""

import numpy as np
import pytest

from benchmarks.models.tflite_writer import SAME, VALID
from tests.models.readers.tflite.draws import Draw, assert_right


def shape_of(d, x):
    return d.graph.tensors[x].shape


def convolution(d, x):
    channels, kernel, stride = shape_of(d, x)[3], d.sizes(2, 1, 3), d.pick(1, 1, 2)
    fits = all(np.less_equal(kernel, shape_of(d, x)[1:3]))
    fields = {"padding": d.pick(SAME, VALID) if fits else SAME, **d.activation()}
    fields |= {"strideH": stride, "strideW": stride}
    if d.flag():
        weights = d.weights([1, *kernel, channels], axis=3)
        inputs = [x, weights, d.bias(channels, x, weights)]
        return d.operator("DEPTHWISE_CONV_2D", inputs, [d.result()], "DepthwiseConv2D", **fields)
    weights = d.weights([count := d.size(1, 6), *kernel, channels])
    inputs = [x, weights, d.bias(count, x, weights)]
    return d.operator("CONV_2D", inputs, [d.result()], "Conv2D", **fields)


def transposed_convolution(d, x):
    batch, height, width, depth = shape_of(d, x)
    weights = d.weights([count := d.size(1, 4), *d.sizes(2, 2, 3), depth])
    inputs = [d.integers([batch, 2 * height, width, count]), weights, x, d.bias(count, x, weights)]
    fields = {"padding": SAME, "strideH": 2, "strideW": 1, **d.activation()}
    d.operator("TRANSPOSE_CONV", inputs, [d.result()], "TransposeConv", **fields)


def pooling(d, x):
    fields = {"filterHeight": d.size(1, 3), "filterWidth": d.size(1, 3), **d.activation()}
    fields |= {"padding": SAME, "strideH": d.size(1, 2), "strideW": d.size(1, 2)}
    kind = d.pick("AVERAGE_POOL_2D", "MAX_POOL_2D")
    d.operator(kind, [x], [d.result(like=x)], "Pool2D", **fields)


def padding(d, x):
    widths = d.random.integers(0, 3, (4, 2)) * np.array([[0], [1], [1], [d.flag()]])
    value = [d.constant([], like=x)] * d.flag()
    d.operator("PADV2" if value else "PAD", [x, d.integers(widths), *value], [d.result(like=x)])


def activation(d, x):
    kind = d.pick("RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH", "LOGISTIC", "PRELU", "GELU")
    slope = [d.constant([1, 1, shape_of(d, x)[3]], scale=0.005)] * (kind == "PRELU")
    fixed = {"scale": 1 / 256, "zero_point": -128} if kind == "LOGISTIC" else {}
    d.operator(kind, [x, *slope], [d.result(**fixed)], "Gelu" * (kind == "GELU"))


def peers_of(d, x):
    return [y for y in (*d.graph.inputs, *d.graph.outputs) if shape_of(d, y) == shape_of(d, x)]


def arithmetic(d, x):
    kind = d.pick("ADD", "ADD", "MUL", "SUB")
    other = d.pick(d.constant(d.broadcastable(shape_of(d, x))), *peers_of(d, x))
    d.operator(kind, d.pick([x, other], [other, x]), [d.result()], kind.title(), **d.activation())


def concatenation(d, x):
    other = d.pick(*peers_of(d, x)) if d.dtype == "float32" else x
    d.operator("CONCATENATION", [x, other], [d.result(like=x)], "Concatenation", axis=d.size(1, 3))


def mean(d, x):
    axes = d.integers(d.pick([1, 2], [1, 2], [2], [3]))
    d.operator("MEAN", [x, axes], [d.result()], "Reducer", keepDims=True)


def movement(d, x):
    shape, order = np.array(shape_of(d, x)), [0, *(1 + d.random.permutation(3))]
    kind, operands = d.pick(
        ("TRANSPOSE", [order]),
        ("RESHAPE", [shape[order]]),
        ("SLICE", [d.random.integers(0, shape), [-1] * 4]),
        ("RESIZE_NEAREST_NEIGHBOR", [2 * shape[1:3]]),
    )
    d.operator(kind, [x, *map(d.integers, operands)], [d.result(like=x)])


STEPS = (
    convolution, convolution, convolution, transposed_convolution, pooling, padding, activation,
    activation, arithmetic, arithmetic, concatenation, mean, movement,
)  # fmt: skip


def graph(dtype, seed, count):
    """Each result is an output until the end, so that LiteRT gives it its shape."""
    d = Draw(dtype=dtype, seed=seed)
    x = d.given([d.size(1, 2), *d.sizes(2, 3, 7), d.size(1, 6)])
    for _ in range(count):
        d.pick(*STEPS)(d, x)
        d.by_litert(1)
        x = d.graph.outputs[-1]
    d.graph.outputs = [y for y in d.graph.outputs if y == x or not d.size(0, 4)]
    return d


def seeds(quick, long):
    return [*range(quick), *(pytest.param(x, marks=pytest.mark.sweep) for x in range(quick, long))]


@pytest.mark.parametrize("seed", seeds(3, 150))
def test_a_float_graph(save, seed):
    assert_right(save, graph("float32", seed, 6))


@pytest.mark.parametrize("seed", seeds(3, 150))
def test_a_quantized_graph(save, seed):
    """A step of rounding may grow in later layers, so each starts from LiteRT's rounded values.

    Pads and movements are exact, and stay joined to the layers after them.
    """
    d = graph("q8", seed, 6)
    d.graph.outputs = [node.outputs[0] for node in d.graph.operators]
    exact = {node.outputs[0] for node in d.graph.operators if is_exact(d, node)}
    for number, array in zip(d.graph.outputs, d.by_litert(1)[0], strict=True):
        if number not in exact:
            copy = d.given(array.shape, values=array, like=number)
            for node in d.graph.operators:
                node.inputs = [copy if x == number else x for x in node.inputs]
    d.graph.outputs = [x for x in d.graph.outputs[:-1] if x not in exact] + d.graph.outputs[-1:]
    assert_right(save, d)


def is_exact(d, node):
    source, result = (d.graph.tensors[x[0]].quantization for x in (node.inputs, node.outputs))
    return source is result and node.builtinOptions is None
