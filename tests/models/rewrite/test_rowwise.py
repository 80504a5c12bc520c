import numpy as np
import pytest
import torch
from torch.nn import functional as F

import tvm_acl as acl
from tests.models.networks import Onnx, Tflite
from tests.models.peers import assert_close, by_name, litert, onnxruntime
from tvm_acl.oracle.data import random_inputs


@pytest.fixture
def layers(save):
    """Holds a model against its own runtime, and returns its layers' operators."""

    def of(net, y, built=False, **tolerance):
        path = save(net.finish({"y": y}))
        model = acl.load_model(path)
        inputs = random_inputs(model)
        result = acl.build(model)(**inputs) if built else acl.reference(model, **inputs)
        peer = litert if path.suffix == ".tflite" else onnxruntime
        assert_close(by_name(model, result), peer(path, inputs), **tolerance)
        return list(model.layers.values())

    return of


def kinds(ops):
    return [op.kind if op.name in ("normalization", "reduce") else op.name for op in ops]


class Spelling(Onnx):
    """Normalizations along `axes`, in each of the ways that exporters write them."""

    def __init__(self, axes, dtype=np.float32):
        super().__init__(dtype)
        self.axes = axes

    def __call__(self, kind, *operands, **attributes):
        operands = [self.dtype(x) if isinstance(x, int | float) else x for x in operands]
        return self.node(kind, *operands, **attributes)

    def mean(self, x, **attributes):
        return self("ReduceMean", x, **{"axes": self.axes} | attributes)

    def deviation(self, x):
        return self("Sub", x, self.mean(x))

    def spread(self, x, **attributes):
        return self("Sqrt", self("Add", self.mean(self("Pow", x, 2), **attributes), 0.01))

    def old_onnx(self, x, gamma, beta):
        deviation = self.deviation(x)
        normal = self("Div", deviation, self.spread(deviation))
        return self("Add", self("Mul", gamma, normal), beta)

    def tensorflow(self, x, gamma, beta):
        mean = self.mean(x)
        factor = self("Mul", self("Reciprocal", self.spread(self("Sub", x, mean))), gamma)
        return self("Add", self("Mul", x, factor), self("Sub", beta, self("Mul", mean, factor)))

    def flax(self, x, gamma, beta):
        mean = self.mean(x)
        variance = self("Sub", self.mean(self("Mul", x, x)), self("Mul", mean, mean))
        inverse = self("Pow", self("Add", self("Max", 0, variance), 0.01), -0.5)
        return self("Add", self("Mul", self("Sub", x, mean), self("Mul", inverse, gamma)), beta)

    def with_sums(self, x, gamma, beta):
        deviation = self.deviation(x)
        total = self(
            "ReduceSum", self("Mul", deviation, deviation), np.array(self.axes), keepdims=0
        )
        root = self("Sqrt", self("Add", self("Div", total, 11), 0.01))
        normal = self("Div", deviation, self("Unsqueeze", root, np.array(self.axes)))
        return self("Add", self("Mul", normal, gamma), beta)


SPELLINGS = [Spelling.old_onnx, Spelling.tensorflow, Spelling.flax, Spelling.with_sums]


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("axes", "own", "kind"),
    [([-1], (6,), "layer"), ([1], (3, 1, 1), "layer"), ([1, 2], (6,), "instance")],
)
def test_a_spelt_out_normalization_is_one_layer(layers, spelling, axes, own, kind):
    net = Spelling(axes)
    y = spelling(net, net.input("x", (2, 3, 4, 6)), net.weights(*own), net.weights(*own))
    (op,) = layers(net, net("Sigmoid", y))
    assert (op.kind, list(op.inputs), op.activation) == (kind, ["src", "gamma", "beta"], "sigmoid")


def test_what_is_nearly_a_normalization_is_left_in_parts(layers):
    def other_axis(net, x):
        return net("Div", net.deviation(x), net.spread(net.deviation(x), axes=[0]))

    def crosswise(net, x):
        return net("Div", x, net.spread(x, keepdims=0))

    def another_tensor(net, x):
        return net("Div", net("Abs", x), net.spread(x))

    def mean_kept(net, x):
        return net("Div", x, net.spread(net.deviation(x)))

    def unequal_factors(net, x):
        inverse = net("Reciprocal", net.spread(net.deviation(x)))
        return net("Sub", net("Mul", x, inverse), net("Mul", net("Mul", net.mean(x), inverse), 2))

    for formula in (other_axis, crosswise, another_tensor, mean_kept, unequal_factors):
        net = Spelling([1])
        ops = layers(net, formula(net, net.input("x", (5, 5))))
        assert not {"layer", "fallback"} & set(kinds(ops)), formula.__name__


def test_f16_that_is_widened_for_an_rms_norm(layers):
    net = Spelling([-1])
    x = net("Cast", net.input("x", (3, 24), np.float16), to=1)
    normal = net("Cast", net("Mul", x, net("Div", 1, net.spread(x))), to=10)
    (op,) = layers(net, net("Mul", net.weights(24).astype("f2"), normal), True, error=2e-3)
    assert (op.kind, op.src.dtype.name, op.dst.dtype.name) == ("rms", "F16", "F16")


def by_channel(net, channels=8):
    return net.weights(channels, 1, 1), net.weights(channels, 1, 1)


def exported_group_norm(net, x):
    plain = np.ones(2, "f4"), np.zeros(2, "f4")
    normal = net("InstanceNormalization", net("Reshape", x, np.array([0, 2, -1])), *plain)
    gamma, beta = by_channel(net)
    return net("Add", net("Mul", net("Reshape", normal, net("Shape", x)), gamma), beta)


BETWEEN_CONVOLUTIONS = {
    "instance": lambda net, x: net("InstanceNormalization", x, net.weights(8), net.weights(8)),
    "group": exported_group_norm,
    "layer": lambda net, x: net.old_onnx(x, *by_channel(net)),
}


@pytest.mark.parametrize("kind", BETWEEN_CONVOLUTIONS)
def test_images_stay_channels_last(layers, kind):
    net = Spelling([1])
    x = net.conv(net.input("x", (2, 3, 7, 6)), 8, 3, 3, 3)
    ops = layers(net, net.conv(net("Relu", BETWEEN_CONVOLUTIONS[kind](net, x)), 4, 8, 1, 1))
    first = kinds(ops).index("gemm_convolution")
    assert kinds(ops)[first : first + 3] == ["gemm_convolution", kind, "gemm_convolution"]
    assert list(ops[first + 1].inputs) == ["src", "gamma", "beta"]


def test_groups_as_tensorflow_writes_them(layers):
    net = Spelling([1, 2, 4])
    x = net("Reshape", net.input("x", (2, 3, 5, 8)), np.array([2, 3, 5, 2, 4]))
    y = net.tensorflow(x, net.weights(2, 4), net.weights(2, 4))
    (op,) = layers(net, net("Reshape", y, np.array([2, 3, 5, 8])), built=True)
    assert (op.groups, op.src.layout, op.activation) == (2, "NHWC", None)


@pytest.mark.parametrize("kind", ["layer", "mean", "max"])
def test_a_quantized_model_stays_in_integers(layers, kind):
    net = Spelling([-1])
    x = net("DequantizeLinear", net.input("x", (9, 20), np.int8), 0.05, np.int8(-3))
    if kind == "layer":
        y = net("Relu", net("LayerNormalization", x, net.weights(20), net.weights(20)))
    else:
        y = net(f"Reduce{kind.title()}", x, axes=[1])
    (op,) = layers(net, net("QuantizeLinear", y, 0.06, np.int8(4)), True, steps=1)
    assert op.kind == kind and op.src.dtype.is_quantized and op.dst.dtype.is_quantized


@pytest.mark.parametrize(
    ("operator", "attributes", "kind"),
    [
        ("ReduceMin", {"axes": [0, 2], "keepdims": 0}, "min"),
        ("ReduceProd", {"axes": [0]}, "prod"),
        ("ReduceL2", {"keepdims": 0}, "sum_square"),
        ("ArgMax", {"axis": 1}, "argmax"),
        ("Softmax", {"axis": 0}, "softmax"),
        ("LogSoftmax", {"axis": 1}, "softmax"),
    ],
)
def test_reductions(layers, operator, attributes, kind):
    net = Onnx()
    y = net.node(operator, net.input("x", (3, 4, 5)), **attributes)
    assert kinds(layers(net, y)) == [kind]


@pytest.mark.parametrize("dtype", ["f32", "qasymm8_signed"])
def test_tflite_l2_normalization(layers, dtype):
    net = Tflite(dtype)
    x = net.input("x", net.info((3, 16)))
    y = net.node("L2_NORMALIZATION", [x], net.info((3, 16), 1 / 128, 0), "L2Norm")
    assert kinds(layers(net, y, steps=1)) == ["l2"]


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        ("l2", lambda x: F.normalize(x, dim=1)),
        ("rms", lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)),
        ("layer", lambda x: (x - x.mean(2, True)) / (x.var(2, keepdim=True) + 0.1).sqrt()),
        ("group", lambda x: F.group_norm(x, 2)),
    ],
)
def test_pytorch(kind, function):
    module = type("Net", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()
    x = torch.linspace(-2, 3, 120).reshape(2, 4, 15).sin()
    model = acl.load_model(torch.export.export(module, (x,)))
    assert kinds(model.layers.values()) == [kind]
    np.testing.assert_allclose(acl.reference(model, x.numpy()), function(x), atol=1e-5)
