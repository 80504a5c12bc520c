import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.models.networks import Onnx, residual_block
from tests.models.peers import assert_agrees, assert_close, by_name, onnxruntime
from tvm_acl.oracle.data import random_inputs

CONV = "gemm_convolution"


@pytest.fixture
def check(save):
    """Holds a model's reference, or its build, against ONNX Runtime. Returns its layers' kinds."""

    def kinds(net, outputs, target=None, **tolerance):
        return _check(save(net.finish(outputs)), target, **tolerance)

    return kinds


def _check(path, target=None, **tolerance):
    model = acl.load_model(path)
    inputs = random_inputs(model)
    if target:
        with acl.connect() as device:
            result = device.load(acl.build(model, target, threads=2))(**inputs)
    else:
        result = acl.reference(model, **inputs)
    assert_close(by_name(model, result), onnxruntime(path, inputs), **tolerance)
    return [getattr(op, "label", op.name) for op in model.layers.values()]


@pytest.mark.parametrize("target", ["host", "cortex-a53", "opencl"])
def test_a_residual_block_agrees_with_onnx_runtime(save, target):
    path = save(residual_block())
    model = acl.load_model(path)
    assert list(model.fallbacks.values()) == ["atan"]
    with acl.connect() as device:
        assert_agrees(path, acl.build(model, target), device, count=10)


def test_images_change_layout_only_at_the_ends(check):
    net = Onnx()
    x = net.input("x", (2, 3, 9, 8))
    x = net.conv(x, 4, 3, 3, 2, strides=[2, 1], auto_pad="SAME_UPPER")
    x = net.node("Clip", net.batch_norm(x, 4), *net.scalars(-0.5, 0.75))
    y = net.node("Pad", x, np.array([0, 0, 1, 0, 0, 0, 1, 2]))
    y = net.conv(y, 8, 1, 3, 3, group=4)
    x = net.node("Concat", net.node("Tanh", x), y, axis=1)
    x = net.node("MaxPool", x, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)
    x = net.conv(x, 6, 4, 2, 2, group=3, dilations=[1, 2])
    assert sorted(check(net, {"y": x})) == [
        "activation", "concatenate", "depthwise_convolution", CONV, CONV, "permute", "permute",
        "pooling",
    ]  # fmt: skip


def test_a_flattened_image_stays_in_nhwc(check):
    net = Onnx()
    x = net.node("Flatten", net.conv(net.input("x", (2, 1, 5, 6)), 4, 1, 3, 3))
    x = net.node("Gemm", x, net.weights(48, 7), net.weights(7), beta=2.0)
    assert check(net, {"y": net.node("LogSoftmax", x)}) == [CONV, "fully_connected", "softmax"]


def test_a_result_that_is_also_used_elsewhere_is_not_fused_away(check):
    net = Onnx()
    x = net.node("MatMul", net.input("x", (3, 4)), net.weights(4, 5))
    assert check(net, {"y": net.node("Relu", x), "z": x}) == ["fully_connected", "activation"]


def test_arithmetic_after_an_activation_stays_after_it(check):
    net = Onnx()
    x = net.node("Relu", net.node("MatMul", net.input("x", (3, 4)), net.weights(4, 5)))
    assert check(net, {"y": net.node("Mul", x, net.weights(5))}) == ["fully_connected"]


@pytest.mark.parametrize("counted", [0, 1])
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_average_pooling_at_the_border(check, counted, ceil_mode):
    net, window = Onnx(), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    x = net.input("x", (1, 2, 7, 8))
    kinds = check(
        net,
        {"y": net.node("AveragePool", x, count_include_pad=counted, ceil_mode=ceil_mode, **window)},
    )
    assert ("pooling" in kinds) != (counted and ceil_mode)


def test_a_convolution_in_one_dimension(check):
    net = Onnx()
    x = net.conv(
        net.input("x", (2, 4, 15)), 6, 2, 3, group=2, strides=[2], dilations=[2], pads=[1, 3]
    )
    assert CONV in check(net, {"y": x})


def test_f16(check):
    net = Onnx(np.float16)
    x = net.conv(net.input("x", (1, 1, 5, 5), np.float16), 4, 1, 5, 5)
    assert check(net, {"y": net.node("Relu", net.batch_norm(x, 4))}, error=5e-3) == [CONV]


@pytest.mark.parametrize("storage", [np.int8, np.uint8])
def test_qdq_runs_in_integers_between_its_ends(check, storage):
    net = Onnx()

    def rounded(x, scale, zero=-10):
        meaning = np.float32(scale), storage(zero + 128 * (storage is np.uint8))
        return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *meaning), *meaning)

    def parameters(scale, *shape):
        scales = net.random.uniform(0.002, 0.003, shape[0]).astype("f4")
        weights = net.random.integers(-127, 128, shape, np.int8)
        bias = net.random.integers(-3000, 3000, shape[0], np.int32)
        scales[0], bias[0] = 2e-8, 2**31 - 99  # as quantizers leave a channel that is all bias
        pairs = (weights, scales), (bias, scales * np.float32(scale))
        return [
            net.node("DequantizeLinear", *x, np.zeros(shape[0], x[0].dtype), axis=0) for x in pairs
        ]

    x = rounded(net.input("x", (1, 3, 6, 6)), 0.01)
    x = net.node("Conv", x, *parameters(0.01, 4, 3, 3, 3), pads=[1] * 4)
    x = rounded(net.node("Relu", x), 0.02)
    x = rounded(net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), 0.02)
    x = rounded(net.node("Flatten", x), 0.02)
    x = net.node("Gemm", x, *parameters(0.02, 5, 36), transB=1)
    y = net.node("QuantizeLinear", x, np.float32(0.03), storage(3))
    kinds = check(net, {"y": y}, steps=1)
    assert kinds == ["activation", "permute", CONV, "pooling", "fully_connected"]


@pytest.mark.parametrize(
    "target",
    ["host", *(pytest.param(x, marks=pytest.mark.sweep) for x in ("cortex-a76", "opencl"))],
)
def test_attention_with_what_we_lack(check, target):
    """Integer indices, a split, a normalization, booleans, scalars, and a product of variables."""
    net = Onnx()
    x = net.node("Gather", net.weights(9, 12), net.input("tokens", (2, 5), np.int32))
    x = net.node(
        "LayerNormalization",
        net.node("Add", x, net.weights(5, 12)),
        net.weights(12),
        net.weights(12),
    )
    query, key = net.nodes(2, "Split", x, axis=2)
    scores = net.node("MatMul", query, net.node("Transpose", key, perm=[0, 2, 1]))
    scores = net.node("Softmax", net.node("Div", scores, *net.scalars(4)))
    outputs = {
        "large": net.node("Greater", scores, *net.scalars(0.25)),
        "best": net.node("ArgMax", scores, axis=1),
        "total": net.node("ReduceSum", net.node("Erf", scores), keepdims=0),
    }
    kinds = check(net, outputs, target)
    assert {"gather", "add", "matmul", "softmax", "reduce"} <= set(kinds)


def test_a_function_that_tvm_cannot_vectorize(check):
    net = Onnx()
    x = net.node("Cosh", net.input("x", (3, 20)))
    assert check(net, {"y": x}, "host") == ["cosh"]


def test_an_index_out_of_range_reads_no_other_memory(save):
    net, table = Onnx(), np.arange(4, dtype="f4")
    path = save(net.finish({"y": net.node("Gather", table, net.input("i", (3,), np.int32))}))
    result = acl.build(acl.load_model(path))(np.array([-1, 2**30 + 1, -(2**30)], np.int32))
    assert result.tolist() == [3, 1, 0]


def test_outputs_that_no_layer_computes_and_awkward_names(check):
    net = Onnx()
    x = net.input("op", (2, 3))
    net.input('un"used */\n', (1,))
    y = net.node("Softmax", x)
    outputs = {"same": x, "fixed": net.weights(2), "0.softmax/dst": y, "again": y}
    assert check(net, outputs, "host") == ["softmax", "copy", "copy", "copy"]


def test_fast_math_can_be_refused(save):
    path = save(residual_block())
    for allowed in (False, True):
        layers = acl.load_model(path, fast_math=allowed).layers
        assert layers["1.gemm_convolution"].fast_math is allowed


STEPS = {
    "conv": lambda net, x, _: net.conv(x, 4, 4, 3, 3, pads=[1] * 4),
    "depthwise": lambda net, x, _: net.conv(x, 4, 1, 3, 3, group=4, pads=[2, 0, 0, 2]),
    "batch norm": lambda net, x, _: net.batch_norm(x, 4),
    "relu": lambda net, x, _: net.node("Relu", x),
    "clip": lambda net, x, _: net.node("Clip", x, *net.scalars(-0.75, -0.125)),
    "by channel": lambda net, x, _: net.node("Mul", net.weights(4, 1, 1), x),
    "by column": lambda net, x, _: net.node("Add", x, net.weights(4)),
    "less": lambda net, x, _: net.node("Sub", x, net.weights(1, 4, 1, 1)),
    "from": lambda net, x, _: net.node("Sub", net.weights(1, 4, 1, 1), x),
    "residual": lambda net, x, earlier: net.node("Add", x, earlier),
    "gate": lambda net, x, earlier: net.node("Mul", x, net.node("GlobalAveragePool", earlier)),
    "pool": lambda net, x, _: net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4),
    "transpose": lambda net, x, _: net.node("Transpose", x, perm=[0, 3, 1, 2]),
    "softmax": lambda net, x, _: net.node("Softmax", x, axis=1),
    "matmul": lambda net, x, _: net.node("MatMul", x, net.weights(4, 4)),
}


@given(st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 7)), min_size=3, max_size=7))
def test_any_chain_of_layers_keeps_its_meaning(tmp_path_factory, steps):
    """All axes are of one size, so that one taken for another shows only in the values."""
    net = Onnx()
    tensors = [net.conv(net.input("x", (2, 4, 4, 4)), 4, 4, 1, 1)]
    for name, earlier in steps:
        tensors.append(STEPS[name](net, tensors[-1], tensors[earlier % len(tensors)]))
    path = tmp_path_factory.mktemp("chain") / "net.onnx"
    path.write_bytes(net.finish({"y": tensors[-1]}))
    _check(path)
