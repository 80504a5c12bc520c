import json
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.opencl import checking
from tests.support import strategies
from tvm_acl.ops.arithmetic.functions import FUNCTIONS
from tvm_acl.oracle.compare import mismatch

T, F = acl.TensorInfo, torch.nn.functional
INF = np.inf

# Each with PyTorch's, and its limits at -inf and inf.
CURVES = {
    "sigmoid": (torch.sigmoid, 0, 1),
    "tanh": (torch.tanh, -1, 1),
    "silu": (F.silu, 0, INF),
    "gelu": (F.gelu, 0, INF),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), 0, INF),
    "hard_swish": (F.hardswish, 0, INF),
    "hard_sigmoid": (F.hardsigmoid, 0, 1),
    "elu": (F.elu, -1, INF),
    "leaky_relu": (F.leaky_relu, -INF, INF),
    "softplus": (F.softplus, 0, INF),
    "erf": (torch.erf, -1, 1),
    "exp": (torch.exp, 0, INF),
}
KINDS = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "prelu",
    "squared_difference",
]


def probes():
    """The ends of F32 and NaN, then every magnitude, then densely where the curves bend."""
    magnitudes = np.geomspace(1e-30, 3e38, 3000)
    values = [[-INF, INF, np.nan, 0], magnitudes, -magnitudes, np.linspace(-110, 110, 20001)]
    return np.concatenate([*values, np.linspace(-6, 6, 40001)]).astype(np.float32)


@pytest.mark.parametrize("name", CURVES)
def test_the_reference_is_pytorchs(name):
    x = np.linspace(-30, 30, 1201).astype(np.float32)
    want = CURVES[name][0](torch.from_numpy(x).double()).numpy()
    got = acl.reference(acl.Activation(T(x.shape, "f32"), activation=name), x)
    np.testing.assert_allclose(got, want, rtol=2e-7, atol=1e-7 if name == "hard_sigmoid" else 1e-14)


@pytest.mark.parametrize("target", ["host", "cortex-a53", "opencl"])
@pytest.mark.parametrize("name", CURVES)
def test_each_curve_keeps_its_stated_error_and_its_limits(harness, name, target):
    x = probes()
    op = acl.Activation(T(x.shape, "f32"), activation=name)
    got = (checking.check if target == "opencl" else harness.check)(op, target, {"src": x})
    np.testing.assert_array_equal(got[:3], [*CURVES[name][1:], np.nan])


@pytest.mark.parametrize("name", CURVES)
def test_each_curve_keeps_its_stated_error_near_zero(name):
    """There a rare float meets the worst of several roundings."""
    x = np.random.default_rng(0).uniform(-0.6, 0.6, 2**18).astype(np.float32)
    op = acl.Activation(T(x.shape, "f32"), activation=name)
    assert mismatch(op, acl.build(op)(x), {"src": x}) is None


def test_no_curve_calls_libm():
    op = acl.Activation(T((64,), "f32"), activation=acl.Epilogue([*CURVES, "sqrt"]))
    assert not re.search(r"^\s+bl?\s+[a-z]", acl.build(op, "cortex-a76").source(), re.MULTILINE)


@pytest.mark.parametrize("name", CURVES)
def test_the_check_sees_a_slightly_wrong_curve(name):
    x = np.linspace(-4, 4, 99).astype(np.float32)
    op = acl.Activation(T(x.shape, "f32"), activation=name)
    assert mismatch(op, acl.reference(op, x) * np.float32(1 + 2e-5), {"src": x})


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_table_holds_what_the_reference_gives(name):
    arguments = {"clamp": [-1, 2], "quantized": [0.3, -5, 7]}.get(name)
    step = name, *(arguments or [0.7] * len(FUNCTIONS[name].parameters))
    op = acl.Activation(T((256,), "qasymm8", scale=0.03, zero_point=100), activation=step)
    assert mismatch(op, op.tables()["table"], {"src": np.arange(256, dtype="uint8")}) is None


@pytest.mark.parametrize(
    ("target", "shuffle"), [("cortex-a53", "tbl"), ("neoverse-v2", "tbx"), ("host", "")]
)
@pytest.mark.parametrize("dtype", ["qasymm8", "qasymm8_signed"])
def test_an_8_bit_chain_is_one_look_up(harness, target, shuffle, dtype):
    first = acl.Activation(T((3, 171), dtype, scale=0.05, zero_point=11), activation="silu")
    chain = acl.Sequential([first, acl.Activation(first.dst, activation="tanh")])
    x = np.arange(513).astype(first.src.dtype.numpy).reshape(3, 171)
    got = harness.check(chain, target, {"src": x})
    (node,) = chain.graph().nodes
    assert node.op.looks_up and shuffle in acl.build(chain, target).source()
    np.testing.assert_array_equal(got, acl.reference(chain.ops[1], acl.reference(first, x)))


def test_a_chain_is_one_pass_and_keeps_its_inputs_names(harness):
    whole, row = T((5, 19), "f32"), T((19,), "f32")
    ops = [acl.Elementwise(whole, row, kind="multiply"), acl.Activation(whole, activation="gelu")]
    chain = acl.Sequential([*ops, acl.Elementwise(whole, whole, kind="subtract")])
    assert list(chain.inputs) == ["a", "b_0", "b_2"]
    assert acl.build(chain).scratch_size == 0
    a, b, c = (
        np.random.default_rng(n).normal(size=x.shape).astype("f4")
        for n, x in enumerate((whole, row, whole))
    )
    got = harness.check(chain, arrays={"a": a, "b_0": b, "b_2": c})
    np.testing.assert_allclose(got, F.gelu(torch.from_numpy(a * b)).numpy() - c, atol=1e-5)


def test_arithmetic_is_not_simplified_as_if_on_integers():
    steps = [("add", 1e8), ("subtract", 1e8), ("subtract", "%0"), ("multiply", 0)]
    x = np.array([1, INF], "float32")
    for count, want in ((2, [0, INF]), (4, [0, np.nan])):
        op = acl.Activation(T((2,), "f32"), activation=acl.Epilogue(steps[:count]))
        np.testing.assert_array_equal(acl.build(op)(x), want)


def test_a_conversion_rounds_ties_to_even_and_saturates(harness):
    x = np.array([3, 9, 15, -3, 1e9, -INF, np.nan], "float32")
    op = acl.Activation(T(x.shape, "f32"), T(dtype="qasymm8", scale=6, zero_point=10))
    for target in ("host", "cortex-a53"):
        assert harness.check(op, target, {"src": x}).tolist() == [10, 12, 12, 10, 255, 0, 0]


@given(data=st.data())
def test_any_elementwise(harness, data):
    types = st.sampled_from(["f32", "f16", "qasymm8", "qasymm8_signed"])
    shape = data.draw(st.tuples(st.integers(1, 3), st.integers(1, 5), strategies.sizes))
    other = tuple(data.draw(st.sampled_from([size, 1])) for size in shape)
    a, b = (
        data.draw(strategies.tensors(x, data.draw(types)))
        for x in data.draw(st.permutations([shape, other]))
    )
    dst, kind = data.draw(strategies.outputs(data.draw(types))), data.draw(st.sampled_from(KINDS))
    op = acl.Elementwise(a, b, dst, kind, data.draw(strategies.epilogues(shape)))
    assert acl.from_dict(json.loads(json.dumps(op.to_dict(), allow_nan=False))) == op
    strategies.check_somehow(harness, op, data)


@pytest.mark.parametrize(
    ("activation", "words"),
    [
        ("silu_", "did you mean 'silu'"),
        ("prelu", r"written \('prelu', slopes\)"),
        (("prelu", [1, 2]), "2 values for the 3 channels"),
        (("elu", 1, 2), "is written"),
        (("add", "other"), "neither an operand nor"),
        ({"steps": [("add", "%1")]}, "from %0 to %0"),
        ({"steps": ["tanh"] * 65}, "at most 64"),
        ({"steps": [], "operands": {"x": {"shape": [3], "dtype": "f32"}}}, "no step reads x"),
        ({"steps": [("add", "src")], "operands": {"src": T((3,), "f32")}}, "called src"),
        ({"steps": [("add", "x")], "operands": {"x": T((4,), "f32")}}, "broadcast"),
    ],
)
def test_refusals(activation, words):
    with pytest.raises(acl.ValidationError, match=words):
        acl.Activation(T((2, 3), "f32"), activation=activation)
