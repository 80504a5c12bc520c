import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.support import strategies, vectors
from tests.support.harness import SCHEDULES, TARGETS
from tvm_acl.oracle.data import random_inputs

everywhere = pytest.mark.parametrize(
    ("target", "schedule"), [(target, schedule) for target in TARGETS for schedule in SCHEDULES]
)


def f32(*shape, **fields):
    return acl.TensorInfo(shape, "f32", **fields)


@everywhere
@pytest.mark.parametrize("case", vectors.cases("values", "gemm"))
def test_recorded_values(harness, case, target, schedule):
    params, arrays = case["params"], vectors.arrays(case)
    op = acl.GEMM(**vectors.infos(case), alpha=params["alpha"], beta=params["beta"])
    constants = ["b"] * params["reshape_b_only_on_first_run"]
    got = harness.check(op, target, arrays, constants, schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])


@pytest.mark.parametrize("case", vectors.cases("geometry", "validate", ops=["NEGEMM"]))
def test_recorded_verdicts(case):
    status = acl.GEMM.validate(**vectors.infos(case), **case["params"])
    if "is_a_reshaped" in case["params"]:
        assert "unknown GEMM key 'is_a_reshaped'" in status.message
    else:
        vectors.assert_verdict(case, status)


@everywhere
def test_known_faults(harness, target, schedule):
    harness.check(acl.GEMM(f32(4, 4), f32(4, 5)), target, schedule=schedule)
    for beta in (0.35, 1, 0):
        op = acl.GEMM(f32(3, 4), f32(4, 5), f32(3, 5), alpha=0.25, beta=beta)
        arrays = random_inputs(op)
        want = 0.25 * arrays["a"] @ arrays["b"] + beta * arrays["c"]
        if beta == 0:
            arrays["c"][...] = np.nan
        got = harness.check(op, target, arrays, schedule=schedule)
        np.testing.assert_allclose(got, want, atol=1e-6)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("target", ["host", "cortex-a76", "opencl"])
def test_an_alpha_of_zero_leaves_c(target, schedule):
    op = acl.GEMM(f32(5, 3), f32(3, 7), f32(5, 7), alpha=0, beta=2)
    arrays = random_inputs(op)
    with acl.connect() as device:
        got = device.load(acl.build(op, target, schedule=schedule))(**arrays)
    np.testing.assert_array_equal(got, 2 * arrays["c"])


@everywhere
def test_nan_and_infinity_reach_only_their_own_results(harness, target, schedule):
    op = acl.GEMM(f32(7, 7), f32(7, 9), activation="relu6")
    arrays = random_inputs(op)
    arrays["a"][6, 6], arrays["b"][6, 8] = np.nan, np.inf
    got = harness.check(op, target, arrays, schedule=schedule)
    assert np.isnan(got[6]).all() and np.isfinite(got[:6]).all()


def test_auxiliary_tensors_inherit_neither_padding_nor_fixedness():
    fixed = {"padding": (4, 36, 4, 4), "resizable": False}
    op = acl.GEMM(f32(5, 3, **fixed), f32(3, 7, **fixed), dst=f32(5, 7, **fixed))
    interleave, transpose, multiply = op.stages()
    assert [x.name for x in op.stages()] == ["interleave4x4", "transpose1xw", "matrix_multiply"]
    assert interleave.tensors == {"src": op.a, "dst": f32(2, 12, padding=(0, 4, 0, 0))}
    assert transpose.tensors == {"src": op.b, "dst": f32(2, 12, padding=(0, 0, 2, 0))}
    assert multiply.tensors["dst"] == op.dst
    assert multiply.window[:2] == ((0, 8, 8), (0, 8, 4))


@everywhere
def test_f16_widens_its_sums(harness, target, schedule):
    """Summed in F16 throughout, 4096 ones would stall at 2048."""
    op = acl.GEMM(acl.TensorInfo((5, 4096), "f16"), acl.TensorInfo((4096, 9), "f16"))
    arrays = {name: np.ones(info.shape, "float16") for name, info in op.inputs.items()}
    assert (harness.check(op, target, arrays, schedule=schedule) == 4096).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": f32(2, 3), "b": f32(4, 5)}, "number of columns in A"),
        ({"a": f32(2, 2, 3), "b": f32(3, 3, 5)}, "do not broadcast"),
        ({"a": f32(2, 3), "b": f32(3, 5), "c": f32(4)}, "same number of columns"),
        ({"a": f32(2, 3), "b": f32(3, 5), "c": f32(2, 2, 5)}, "batch axes of c"),
        ({"a": f32(2, 3), "b": acl.TensorInfo((3, 5), "f16")}, "different data types"),
        ({"a": f32(2, 3), "b": f32(3, 5), "activation": "rellu"}, "did you mean 'relu'"),
        ({"a": f32(2, 3), "b": f32(3, 5), "activation": (2, 1)}, "above its high"),
        ({"a": f32(2, 3), "b": f32(3, 5), "alpha": "2"}, "alpha must be a number"),
        ({"a": f32(2, 3), "b": np.ones((3, 5))}, "b must be a TensorInfo"),
        ({"a": f32(2, 3)}, "'b'"),
    ],
)
def test_validate_names_the_cause(arguments, message):
    status = acl.GEMM.validate(**arguments)
    assert not status and message in status.message


@st.composite
def gemms(draw):
    m, n, k = (draw(strategies.sizes) for _ in range(3))
    dtype = draw(st.sampled_from(["f32", "f16"]))
    a_batch, b_batch = draw(
        st.sampled_from([((), ()), ((3,), ()), ((2,), (2,)), ((), (2,)), ((2, 3), (2, 1))])
    )
    c_shape = draw(st.sampled_from([None, (n,), (m, n), (*a_batch, m, n)]))
    return acl.GEMM(
        draw(strategies.tensors((*a_batch, m, k), dtype)),
        draw(strategies.tensors((*b_batch, k, n), dtype)),
        c_shape and draw(strategies.tensors(c_shape, dtype)),
        draw(strategies.outputs(dtype)),
        alpha=draw(st.sampled_from([1, -0.5])),
        beta=draw(st.sampled_from([1, 0.25])),
        activation=draw(strategies.activations),
    )


@pytest.mark.parametrize("schedule", SCHEDULES)
@given(op=gemms(), data=st.data())
def test_any_shape_and_padding(harness, schedule, op, data):
    assert acl.from_dict(op.to_dict()) == op
    strategies.check_somehow(harness, op, data, schedule=schedule)
