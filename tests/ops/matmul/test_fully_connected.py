import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.support import strategies, vectors
from tests.support.harness import I8MM, TARGETS


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("values", "fully_connected"), [*TARGETS, I8MM], share=4),
)
def test_recorded_values(harness, case, target, schedule):
    arrays = vectors.arrays(case)
    op = acl.FullyConnected(**vectors.infos(case), activation=vectors.activation(case["params"]))
    got = harness.check(op, target, arrays, ["weights"], schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])


@pytest.mark.parametrize(
    ("src", "dst"),
    [((12,), (5,)), ((2, 7, 12), (2, 7, 5)), ((2, 2, 2, 3), (2, 5)), ((2, 1, 12), (2, 1, 5))],
)
def test_the_last_axes_are_flattened(src, dst):
    op = acl.FullyConnected(acl.TensorInfo(src, "f32"), acl.TensorInfo((5, 12), "f32"))
    assert op.dst.shape == dst


@given(st.data())
def test_any_shape_type_and_padding(harness, data):
    src, weights, bias, dst = data.draw(strategies.layer_types(data.draw(st.booleans())))
    rows, outputs, channels = (data.draw(strategies.sizes) for _ in range(3))
    pixels = data.draw(st.sampled_from([1, 3]))
    op = acl.FullyConnected(
        data.draw(strategies.tensors((rows, pixels, channels), src)),
        data.draw(strategies.tensors((outputs, pixels * channels), weights, outputs)),
        data.draw(strategies.tensors((outputs,), bias)),
        data.draw(strategies.outputs(dst)),
    )
    strategies.check_somehow(harness, op, data, schedule=data.draw(strategies.schedules))
