import re

import numpy as np
import pytest

import tvm_acl as acl
from tests.models.networks import VALID, Tflite, classifier
from tests.models.peers import assert_agrees, assert_close, by_name, litert
from tvm_acl.oracle.data import random_inputs

SIGNED, UNSIGNED = "qasymm8_signed", "qasymm8"
TYPES = [SIGNED, UNSIGNED, "f32"]
sweep = pytest.mark.sweep


def loaded(path, steps=1, **options):
    """The model, once its reference has been held against LiteRT."""
    model = acl.load_model(path, **options)
    for seed in range(3):
        inputs = random_inputs(model, seed)
        assert_close(by_name(model, acl.reference(model, **inputs)), litert(path, inputs), steps)
    return model


def kinds(model):
    return [op.name for op in model.layers.values()]


@pytest.mark.parametrize(
    ("dtype", "target"),
    [
        (SIGNED, "host"),
        (SIGNED, "raspberry-pi-5"),
        pytest.param(SIGNED, "opencl", marks=sweep),
        ("f32", "host"),
        *(pytest.param(UNSIGNED, x, marks=sweep) for x in ("host", "cortex-a53", "opencl")),
        *(pytest.param("f32", x, marks=sweep) for x in ("raspberry-pi-5", "opencl")),
    ],
)
def test_a_classifier_agrees_with_litert(save, dtype, target):
    path = save(classifier(dtype))
    with acl.connect() as device:
        assert_agrees(path, acl.build(acl.load_model(path), target), device, count=10)


@pytest.mark.parametrize("dtype", TYPES)
def test_every_layer_keeps_the_models_type(save, dtype):
    model = loaded(save(classifier(dtype)), steps=2)
    residual = [] if dtype == "f32" else ["add"]
    assert kinds(model) == [
        "gemm_convolution", "depthwise_convolution", *residual, "pooling", "fully_connected",
        "softmax",
    ]  # fmt: skip
    assert {str(op.dst.dtype) for op in model.layers.values()} == {dtype}
    assert (list(model.inputs), list(model.outputs)) == (["serving:0"], ["scores"])
    assert model.outputs["scores"].scale == (None if dtype == "f32" else 1 / 256)


@pytest.mark.parametrize("dtype", TYPES)
def test_padding_and_a_separate_activation_go_into_the_convolution(save, dtype):
    net = Tflite(dtype)
    x = net.input("x", net.info((1, 6, 7, 4)))
    widths = np.array([[0, 0], [0, 1], [2, 1], [0, 0]], np.int32)
    x = net.node("PAD", [x, widths], net.like(x, 1, 7, 10, 4))
    x = net.conv(x, 8, 3, stride=2, padding=VALID, depthwise=True)
    (op,) = loaded(save(net.finish({"y": net.node("RELU", [x], net.like(x))}))).layers.values()
    assert (op.pad, op.depth_multiplier, op.activation[0]) == (((0, 1), (2, 1)), 2, 0)


@pytest.mark.parametrize("dtype", TYPES)
def test_max_pooling_and_a_mean_over_the_image(save, dtype):
    net = Tflite(dtype)
    x = net.pool("MAX", net.input("x", net.info((2, 7, 6, 5))), 3, 2)
    y = net.node("MEAN", [x, np.array([1, 2], np.int32)], net.info((2, 5)), "Reducer")
    assert kinds(loaded(save(net.finish({"y": y})))) == ["pooling", "pooling"]


@pytest.mark.parametrize("dtype", [SIGNED, "f32"])
def test_a_dilated_convolution_as_space_to_batch_and_back(save, dtype):
    net, block = Tflite(dtype), np.array([2, 2], np.int32)
    x = net.input("x", net.info((1, 7, 6, 3)))
    pad, crop = np.array([[[2, 3], [2, 2]], [[0, 1], [0, 0]]], np.int32)
    x = net.node("SPACE_TO_BATCH_ND", [x, block, pad], net.like(x, 4, 6, 5, 3))
    x = net.conv(x, 4, 3, padding=VALID)
    y = net.node("BATCH_TO_SPACE_ND", [x, block, crop], net.like(x, 1, 7, 6, 4))
    model = loaded(save(net.finish({"y": y})))
    assert kinds(model) == ["space_to_batch", "gemm_convolution", "batch_to_space"]


def test_float_ends_of_an_8_bit_model(save):
    net, floats = Tflite(SIGNED), acl.TensorInfo((1, 5, 5, 4), "f32")
    x = net.node("QUANTIZE", [net.input("x", floats)], net.info(floats.shape, 1 / 100))
    x = net.node("LOGISTIC", [net.conv(x, 4, 1)], net.info(floats.shape, 1 / 256, -128))
    path = save(net.finish({"y": net.node("DEQUANTIZE", [x], floats)}))
    model = acl.load_model(path)
    assert kinds(model) == ["activation", "gemm_convolution", "activation", "activation"]
    inputs = random_inputs(model)
    np.testing.assert_allclose(acl.build(model)(**inputs), litert(path, inputs)["y"], atol=3 / 256)


def integers(*values):
    return np.array(values, np.int32)


OTHERS = {
    "CONCATENATION": ((1, 4, 6, 8), ["x"], "Concatenation", {"axis": 3}),
    "DEPTH_TO_SPACE": ((1, 8, 12, 1), [], "DepthToSpace", {"blockSize": 2}),
    "EXPAND_DIMS": ((1, 4, 1, 6, 4), [integers(2)], "ExpandDims", {}),
    "GATHER": ((1, 4, 2, 4), [integers(5, 0)], "Gather", {"axis": 2}),
    "MIRROR_PAD": ((1, 7, 6, 4), [integers([0, 0], [1, 2], [0, 0], [0, 0])], "MirrorPad", {}),
    "PACK": ((2, 1, 4, 6, 4), ["x"], "Pack", {"valuesCount": 2}),
    "PAD": ((1, 4, 6, 7), [integers([0, 0], [0, 0], [0, 0], [1, 2])], "", {}),
    "RESIZE_NEAREST_NEIGHBOR": ((1, 6, 9, 4), [integers(6, 9)], "ResizeNearestNeighbor", {}),
    "SLICE": ((1, 2, 5, 4), [integers(0, 1, 1, 0), integers(1, 2, -1, 4)], "", {}),
    "SPACE_TO_DEPTH": ((1, 2, 3, 16), [], "SpaceToDepth", {"blockSize": 2}),
    "SQUEEZE": ((4, 6, 4), [], "Squeeze", {"squeezeDims": [0]}),
    "STRIDED_SLICE": (
        (1, 2, 6, 2), list(integers([0, 1, 0, 0], [1, 4, 6, 4], [1, 2, 1, 2])), "StridedSlice", {},
    ),
    "TRANSPOSE": ((1, 6, 4, 4), [integers(0, 2, 1, 3)], "", {}),
    "RESIZE_BILINEAR": ((1, 6, 9, 4), [integers(6, 9)], "ResizeBilinear", {"halfPixelCenters": 1}),
    "MUL": ((1, 4, 6, 4), ["x"], "Mul", {"fusedActivationFunction": 3}),
    "HARD_SWISH": ((1, 4, 6, 4), [], "", {}),
    "LEAKY_RELU": ((1, 4, 6, 4), [], "LeakyRelu", {"alpha": 0.1}),
    "RELU6": ((1, 4, 6, 4), [], "", {}),
    "RELU_N1_TO_1": ((1, 4, 6, 4), [], "", {}),
}  # fmt: skip
"""The shape of the result, the operands after the first, and the options."""


@pytest.mark.parametrize("dtype", [SIGNED, pytest.param("f32", marks=sweep)])
@pytest.mark.parametrize("kind", OTHERS)
def test_other_common_operators(save, kind, dtype):
    net, (shape, operands, options, fields) = Tflite(dtype), OTHERS[kind]
    x = net.input("x", net.info((1, 4, 6, 4), 0.07))
    operands = [x, *(x if isinstance(each, str) else each for each in operands)]
    loaded(
        save(net.finish({"y": net.node(kind, operands, net.like(x, *shape), options, **fields)}))
    )


def test_tensors_may_share_a_name(save):
    content = re.sub(rb"tensor_\d", b"nameless", classifier("f32"))
    assert len(loaded(save(content)).layers) == 5


def test_an_open_batch_is_the_files_unless_it_is_given(save):
    path = save(classifier("f32", signature=(-1, 11, 9, 3)))
    assert loaded(path).outputs["scores"].shape == (1, 7)
    assert loaded(path, shapes={"serving:0": (3, 11, 9, 3)}).outputs["scores"].shape == (3, 7)


def test_a_shape_that_is_computed_from_an_open_batch(save):
    net, one = Tflite(SIGNED), acl.TensorInfo((1,), "s32")
    x = net.input("x", net.info((1, 2, 3)), signature=(-1, 2, 3))
    shape = net.node("SHAPE", [x], one.replace(shape=3), "Shape", outType=2)
    batch = net.node("STRIDED_SLICE", [shape, *integers([0], [1], [1])], one, "StridedSlice")
    shape = net.node("CONCATENATION", [batch, integers(6)], one.replace(shape=2), "Concatenation")
    x = net.node("RESHAPE", [x, shape], net.like(x, 1, 6))
    net.graph.tensors[x].shapeSignature = (-1, 6)
    model = loaded(save(net.finish({"y": net.dense(x, 4)})), shapes={"x": (3, 2, 3)})
    assert kinds(model) == ["fully_connected"]


def test_same_padding_follows_the_given_size(save):
    net = Tflite("f32")
    x = net.input("x", net.info((1, 1, 1, 2)), signature=(1, -1, -1, 2))
    path = save(net.finish({"y": net.conv(net.conv(x, 3, 3, stride=2), 3, 3, stride=2)}))
    assert loaded(path, shapes={"x": (1, 8, 11, 2)}).outputs["y"].shape == (1, 2, 3, 3)
    with pytest.raises(acl.ValidationError, match=r"open dimension: its shape is \[1, \?, \?, 2\]"):
        acl.load_model(path)
