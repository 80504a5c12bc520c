import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import broadcastable_shapes

import tvm_acl as acl
from tests.support import strategies, vectors
from tests.support.harness import TARGETS


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("values", "add"), TARGETS, ["auto"], share=3),
)
def test_recorded_values(harness, case, target, schedule):
    arrays = vectors.arrays(case)
    got = harness.check(acl.Add(**vectors.infos(case)), target, arrays, schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])


@pytest.mark.parametrize("target", ["host", "cortex-a53"])
@pytest.mark.parametrize("scales", [(0.02, 0.03, 0.04), (1, 1e-4, 0.01), (50, 70, 1e-3)])
def test_every_pair_of_bytes(harness, target, scales):
    """The three ratios take the sum in 16, 32 and 64 bits."""
    a, b, dst = (
        acl.TensorInfo(shape, "qasymm8", scale=scale, zero_point=zero)
        for shape, scale, zero in zip([(256, 1), (256,), None], scales, (3, 200, 99), strict=True)
    )
    every = np.arange(256, dtype=np.uint8)
    harness.check(acl.Add(a, b, dst), target, {"a": every[:, None], "b": every})


@pytest.mark.parametrize("dtype", ["qasymm8", "qasymm8_signed"])
def test_every_difference_of_bytes(harness, dtype):
    a = acl.TensorInfo((256, 1), "qasymm8", scale=0.02, zero_point=3)
    b = acl.TensorInfo((256,), dtype, scale=0.03, zero_point=100)
    op = acl.Elementwise(a, b, acl.TensorInfo(scale=0.04, zero_point=99), "subtract", (-2, None))
    every = np.arange(256, dtype=np.uint8)
    harness.check(op, "cortex-a53", {"a": every[:, None], "b": every.view(b.dtype.numpy)})


def test_shapes_must_broadcast():
    status = acl.Add.validate(acl.TensorInfo((2, 3), "f32"), acl.TensorInfo((2,), "f32"))
    assert "not broadcast compatible" in status.message


@given(st.data())
def test_any_broadcast_type_and_padding(harness, data):
    dtype = data.draw(st.sampled_from(["qasymm8_signed", "f32", "f16", "qasymm8"]))
    shape = (data.draw(st.integers(1, 3)), 2, *(data.draw(strategies.sizes) for _ in range(2)))
    shapes = [shape, data.draw(broadcastable_shapes(shape, min_dims=1, max_dims=4, max_side=65))]
    a, b = (data.draw(strategies.tensors(x, dtype)) for x in data.draw(st.permutations(shapes)))
    op = acl.Add(a, b, data.draw(strategies.outputs(dtype)), data.draw(strategies.activations))
    assert acl.from_dict(op.to_dict()) == op
    strategies.check_somehow(harness, op, data)
