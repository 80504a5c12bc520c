import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.models.networks import Onnx
from tests.models.peers import assert_close, by_name, onnxruntime
from tvm_acl.oracle.data import random_inputs


@pytest.fixture
def layers(save):
    """Holds a model against ONNX Runtime. Returns each layer's kind and the steps it ends in."""

    def of(net, outputs, built=False, **tolerance):
        return _layers(save(net.finish(outputs)), built, **tolerance)

    return of


def _layers(path, built=False, **tolerance):
    model = acl.load_model(path)
    inputs = random_inputs(model)
    inputs = {name: x * 4 if x.dtype.kind == "f" else x for name, x in inputs.items()}
    result = acl.build(model)(**inputs) if built else acl.reference(model, **inputs)
    assert_close(by_name(model, result), onnxruntime(path, inputs), **tolerance)
    return [(op.name, str(getattr(op, "epilogue", ""))) for op in model.layers.values()]


def spelt(net, formula):
    """A formula is a tensor's name, a number, or (operator, operand, ...)."""
    if isinstance(formula, tuple):
        return net.node(formula[0], *(spelt(net, part) for part in formula[1:]))
    return np.float32(formula) if isinstance(formula, int | float) else formula


def one_plus_erf(x, root=2**0.5):
    return "Add", ("Erf", ("Div", x, root)), 1


def one_plus_tanh(x, cube):
    return "Add", 1, ("Tanh", ("Mul", ("Add", x, ("Mul", cube, 0.044715)), (2 / np.pi) ** 0.5))


def relu6_of_three_more(x):
    return "Clip", ("Add", x, 3), 0, 6


SPELLINGS = [
    ("silu", lambda x: ("Mul", x, ("Sigmoid", x))),
    ("silu", lambda x: ("Mul", ("Sigmoid", x), x)),
    ("gelu", lambda x: ("Mul", ("Mul", x, one_plus_erf(x)), 0.5)),
    ("gelu", lambda x: ("Mul", ("Mul", 0.5, x), one_plus_erf(x))),
    ("gelu", lambda x: ("Mul", x, ("Mul", 0.5, one_plus_erf(x)))),
    ("gelu_tanh", lambda x: ("Mul", ("Mul", x, 0.5), one_plus_tanh(x, ("Pow", x, 3)))),
    ("gelu_tanh", lambda x: ("Mul", x, ("Div", one_plus_tanh(x, ("Mul", x, ("Mul", x, x))), 2))),
    ("hard_swish", lambda x: ("HardSwish", x)),
    ("hard_swish", lambda x: ("Div", ("Mul", x, relu6_of_three_more(x)), 6)),
    ("hard_swish", lambda x: ("Mul", x, ("Mul", relu6_of_three_more(x), 1 / 6))),
    ("softplus, tanh, multiply", lambda x: ("Mul", x, ("Tanh", ("Softplus", x)))),
    ("elu", lambda x: ("Elu", x)),
    ("leaky_relu", lambda x: ("LeakyRelu", x)),
    ("prelu", lambda x: ("PRelu", x, np.linspace(-1, 2, 5, dtype="f4"))),
]


@pytest.mark.parametrize(("name", "formula"), SPELLINGS)
def test_a_spelt_out_activation_is_the_products_epilogue(layers, name, formula):
    net = Onnx()
    x = net.node("MatMul", net.input("x", (2, 3, 4)), net.weights(4, 5))
    assert layers(net, {"y": spelt(net, formula(x))}) == [("fully_connected", name)]


@pytest.mark.parametrize(
    "formula",
    [
        ("Mul", ("Mul", "x", one_plus_erf("x", root=1.4)), 0.5),
        ("Mul", ("Mul", "x", one_plus_erf("z")), 0.5),
        ("Mul", "x", ("Sigmoid", ("Mul", "x", 1.702))),
        ("Div", ("Mul", "x", ("Clip", ("Add", "x", 3), 0, 5)), 6),
        ("Mul", "x", ("HardSigmoid", "x")),
    ],
)
def test_what_only_looks_like_an_activation_is_computed_as_written(layers, formula):
    net = Onnx()
    net.input("x", (3, 7)), net.input("z", (3, 7))
    ((_, steps),) = layers(net, {"y": spelt(net, ("Add", formula, "z"))}, error=1e-6)
    assert not {"gelu", "silu", "hard_swish"} & set(steps.split(", "))


def test_a_block_with_a_gate_and_a_residual_needs_one_pass_of_its_own(layers):
    net = Onnx()
    x = net.conv(net.input("x", (2, 1, 6, 5)), 8, 1, 1, 1)
    y = net.conv(x, 8, 1, 3, 3, group=8, pads=[1] * 4)
    y = spelt(net, ("Mul", y, ("Sigmoid", y)))
    gate = net.node("Sigmoid", net.conv(net.node("GlobalAveragePool", y), 8, 8, 1, 1))
    y = net.node("Relu", net.node("Add", x, net.conv(net.node("Mul", gate, y), 8, 8, 1, 1)))
    assert layers(net, {"y": net.conv(y, 1, 8, 1, 1)}, built=True)[1:-1] == [
        ("depthwise_convolution", "silu"),
        ("pooling", ""),
        ("gemm_convolution", "sigmoid"),
        ("elementwise", ""),
        ("gemm_convolution", "add, clamp"),
    ]


def test_a_value_that_others_read_is_stored(layers):
    net = Onnx()
    x = net.node("Tanh", net.node("MatMul", net.input("x", (3, 4)), net.weights(4, 5)))
    assert layers(net, {"y": net.node("Exp", x), "z": x}) == [
        ("fully_connected", "tanh"),
        ("activation", "exp"),
    ]


def test_a_chain_longer_than_an_epilogue_is_cut(layers):
    net = Onnx()
    x = net.input("x", (3, 4))
    for _ in range(40):
        x = spelt(net, ("Tanh", ("Mul", x, 1.25)))
    assert len(layers(net, {"y": x})) == 5


def through_bytes(net, x, scale, zero_point):
    given = np.float32(scale), np.int8(zero_point)
    return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *given), *given)


def test_an_8_bit_chain_is_one_table_that_keeps_each_rounding(layers):
    net = Onnx()
    x = net.node("DequantizeLinear", net.input("x", (16, 64), np.int8), np.float32(0.05))
    gate = through_bytes(net, net.node("Sigmoid", x), 1 / 8, -128)
    y = net.node("QuantizeLinear", net.node("Mul", x, gate), np.float32(0.0313), np.int8(-100))
    assert layers(net, {"y": y}, built=True) == [("activation", "sigmoid, quantized, multiply")]


def test_an_8_bit_sum_stays_in_integers(layers):
    net = Onnx()
    a, b = (
        net.node("DequantizeLinear", net.input(name, (5, 9), np.int8), np.float32(scale))
        for name, scale in (("a", 0.05), ("b", 0.03))
    )
    total = net.node("Relu", net.node("Add", a, b))
    y = net.node("QuantizeLinear", total, np.float32(0.07), np.int8(-3))
    assert layers(net, {"y": y}, steps=1) == [("add", "clamp")]


def test_a_cast_to_f16_rounds(layers):
    net = Onnx()
    x = net.input("x", (3, 40))
    rounded = net.node("Cast", net.node("Cast", x, to=10), to=1)
    layers(net, {"y": net.node("Sub", x, rounded)}, error=0)


_UNARY = ["Abs", "Erf", "HardSigmoid", "HardSwish", "LeakyRelu", "Neg", "Relu", "Sigmoid", "Tanh"]
_BINARY = ["Add", "Max", "Min", "Mul", "Sub"]
_SHAPES = [(), (4,), (3, 1), (2, 1, 1), (2, 3, 4)]


@given(data=st.data())
def test_any_graph_of_elementwise_nodes_keeps_its_meaning(tmp_path_factory, data):
    net = Onnx()
    tensors = [net.input(f"x{n}", shape) for n, shape in enumerate(_SHAPES[1:])]
    tensors.append(net.node("MatMul", tensors[-1], net.weights(4, 4)))
    for kind in data.draw(st.lists(st.sampled_from(_UNARY + _BINARY * 2), min_size=1, max_size=9)):
        recent = st.sampled_from(tensors[::-1])
        operands = [data.draw(recent)]
        if kind in _BINARY:
            known = st.sampled_from(_SHAPES).map(lambda shape: net.weights(*shape))
            operands.insert(data.draw(st.integers(0, 1)), data.draw(recent | known))
        tensors.append(net.node(kind, *operands))
    outputs = {"y": tensors[-1], "z": net.node("Neg", data.draw(st.sampled_from(tensors)))}
    path = tmp_path_factory.mktemp("graph") / "net.onnx"
    path.write_bytes(net.finish(outputs))
    assert "fallback" not in dict(_layers(path))


@pytest.mark.parametrize("rounded", [False, True])
def test_a_convolution_takes_in_the_border_of_an_input(layers, rounded):
    """Quantizers round the border's value too."""
    net, zero = Onnx(), np.float32(0)
    value = through_bytes(net, zero, 0.5, 3) if rounded else zero
    x = net.node("Pad", net.input("x", (1, 3, 6, 5)), np.array([0, 0, 0, 0, 0, 0, 1, 2]), value)
    found = layers(net, {"y": net.conv(x, 1, 3, 3, 3, strides=[2, 2])})
    assert [kind for kind, _ in found] == ["permute", "gemm_convolution"]
