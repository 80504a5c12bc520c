import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.opencl import checking
from tests.support import strategies
from tests.support.harness import I8MM, PAIRWISE


def f32(*shape):
    return acl.TensorInfo(shape, "f32")


def bytes_of(*shape, zero_point=119):
    return acl.TensorInfo(shape, "qasymm8", scale=0.02, zero_point=zero_point)


@st.composite
def matmuls(draw):
    types = draw(strategies.layer_types(draw(st.booleans())))
    rows, columns, depth = (draw(strategies.sizes) for _ in range(3))
    batches = draw(st.sampled_from([((2, 3), (2, 3)), ((), ()), ((2, 1), (3,)), ((2, 3), ())]))
    fields = {}
    for name, lead, matrix, dtype in zip(
        "ab", batches, ((rows, depth), (depth, columns)), types, strict=False
    ):
        seen = (*lead, *matrix)
        axes = draw(st.permutations(range(len(seen))))
        stored = [seen[axes.index(axis)] for axis in range(len(seen))]
        fields[name] = draw(strategies.tensors(stored, dtype, columns))
        fields[f"transpose_{name}"] = axes
    last = len(batches[0]) + 1
    fields["transpose_dst"] = [*draw(st.permutations(range(last))), last]
    if draw(st.booleans()):
        fields["bias"] = draw(strategies.tensors((columns,), types[2]))
    return acl.MatMul(**fields, dst=draw(strategies.outputs(types[3])))


@given(matmuls(), st.data())
def test_any_order_of_axes(harness, op, data):
    assert acl.from_dict(op.to_dict()) == op
    strategies.check_somehow(harness, op, data)


@pytest.mark.sweep
@given(matmuls(), st.sampled_from([checking.MALI, checking.DISCRETE]))
def test_any_order_of_axes_on_opencl(op, target):
    checking.check(op, target)


def heads_against_heads(**fields):
    """Of [batch, length, heads, depth]."""
    orders = {"transpose_a": (0, 2, 1, 3), "transpose_b": (0, 2, 3, 1)}
    return acl.MatMul(f32(2, 9, 3, 10), f32(2, 21, 3, 10), **orders, **fields)


def test_on_opencl():
    checking.check(heads_against_heads(transpose_dst=(0, 2, 1, 3)))


def test_the_reference_is_numpys():
    op, random = heads_against_heads(transpose_dst=(2, 0, 1, 3)), np.random.default_rng(0)
    a, b = (random.standard_normal(info.shape, np.float32) for info in op.inputs.values())
    want = np.einsum("bqhd,bkhd->qbhk", a, b)
    np.testing.assert_allclose(acl.reference(op, a=a, b=b), want, atol=1e-5)


def test_an_epilogue_reads_its_operands_in_the_order_of_dst(harness):
    epilogue = acl.Epilogue([("add", "residual"), "gelu"], residual=f32(2, 9, 3, 21))
    harness.check(heads_against_heads(transpose_dst=(0, 2, 1, 3), activation=epilogue))


@pytest.mark.parametrize("target", ["host", "cortex-a76", I8MM, PAIRWISE])
def test_one_row_of_bytes_takes_no_pass_over_the_columns(harness, target):
    """Ragged in both ways, and with both zero points."""
    bias, dst = acl.TensorInfo((83,), "s32"), acl.TensorInfo(scale=0.5, zero_point=3)
    op = acl.MatMul(bytes_of(2, 1, 37), bytes_of(2, 37, 83, zero_point=140), bias, dst)
    harness.check(op, target)
    assert acl.build(op, target).scratch_size < op.b.total_size // 2


@pytest.mark.parametrize("target", ["cortex-a76", I8MM])
@pytest.mark.parametrize("columns", [80, 200, 512])
def test_one_row_of_bytes_zips_whole_vectors(target, columns):
    op = acl.MatMul(bytes_of(1, 512), bytes_of(512, columns))
    assert acl.build(op, target).knobs.tile[1] % 16 == 0


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"a": f32(6)}, "must be a matrix"),
        ({"a": f32(2, 6, 5)}, "number of columns in A"),
        ({"a": f32(3, 5, 6)}, "do not broadcast"),
        ({"a": bytes_of(2, 5, 6)}, "not supported"),
        ({"transpose_b": (0, 1)}, "an order of 3 axes"),
        ({"transpose_b": (0, 1, 1)}, "an order of 3 axes"),
        ({"transpose_dst": True}, "keep the last axis last"),
        ({"dst": f32(2, 7, 5)}, "dst has shape"),
        ({"bias": f32(5)}, "bias"),
    ],
)
def test_validate(change, complaint):
    status = acl.MatMul.validate(**{"a": f32(2, 5, 6), "b": f32(2, 6, 7)} | change)
    assert not status
    assert complaint in status.message
