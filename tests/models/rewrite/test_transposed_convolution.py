import numpy as np
import pytest

import tvm_acl as acl
from tests.models.networks import Onnx
from tests.models.peers import assert_close, by_name, onnxruntime
from tvm_acl.oracle.data import random_inputs


def layer_of(path, **tolerance):
    """The transposed convolution of a model that agrees with ONNX Runtime, and its fallbacks."""
    model = acl.load_model(path)
    inputs = random_inputs(model)
    got = by_name(model, acl.reference(model, **inputs))
    assert_close(got, onnxruntime(path, inputs), **tolerance)
    (layer,) = (x for x in model.layers.values() if isinstance(x, acl.TransposedConvolution))
    return layer, list(model.fallbacks.values())


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 2]},
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2], "group": 2},
        {"strides": [2, 2], "dilations": [2, 3], "auto_pad": "SAME_LOWER"},
    ],
)
def test_it_takes_in_its_bias_batch_norm_and_activation(save, attributes):
    net = Onnx()
    weights = net.weights(4, 6 // attributes.get("group", 1), 3, 2)
    x = net.input("x", (2, 4, 5, 6))
    x = net.node("ConvTranspose", x, weights, net.weights(6), **attributes)
    layer, fallbacks = layer_of(save(net.finish({"y": net.node("Relu", net.batch_norm(x, 6))})))
    assert layer.bias and layer.activation and not fallbacks


def test_one_dimension(save):
    net = Onnx()
    operands = net.input("x", (1, 4, 9)), net.weights(4, 3, 8), net.weights(3)
    y = net.node("ConvTranspose", *operands, strides=[4], pads=[2, 2])
    layer, _ = layer_of(save(net.finish({"y": y})))
    assert layer.dst.shape == (1, 1, 36, 3) and layer.bias


def test_weights_that_are_an_input(save):
    net = Onnx()
    operands = net.input("x", (1, 4, 3, 3)), net.input("w", (4, 3, 2, 2))
    layer_of(save(net.finish({"y": net.node("ConvTranspose", *operands, strides=[2, 2], group=2)})))


def test_qdq_runs_in_integers(save):
    net, random = Onnx(), np.random.default_rng(0)
    inward, outward = (np.float32(0.01), np.int8(-9)), (np.float32(0.02), np.int8(4))
    x = net.node("DequantizeLinear", net.input("x", (1, 4, 5, 5), np.int8), *inward)
    scales = np.array([0.002, 0.004, 0.003], np.float32)
    stored = random.integers(-127, 128, (4, 3, 3, 3), np.int8)
    weights = net.node("DequantizeLinear", stored, scales, np.zeros(3, np.int8), axis=1)
    x = net.node("ConvTranspose", x, weights, net.weights(3), strides=[2, 2])
    y = net.node("QuantizeLinear", net.node("Relu", x), *outward)
    layer, fallbacks = layer_of(save(net.finish({"y": y})), steps=1)
    assert layer.weights.scales == pytest.approx(scales) and not fallbacks
