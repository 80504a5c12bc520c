import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.opencl.checking import MALI, check
from tests.support import strategies, vectors
from tests.support.harness import I8MM, SCHEDULES, TARGETS
from tvm_acl.oracle.data import random_inputs
from tvm_acl.oracle.rowwise.softmax import unrounded

CORES = [*TARGETS, I8MM]
FAMILIES = ("softmax", "log_softmax")
both_ways = pytest.mark.parametrize(
    ("target", "schedule"), [("host", "auto"), ("cortex-a53", "acl"), ("cortex-a76", "auto")]
)


def recorded(case):
    log = case["family"] == "log_softmax"
    return acl.Softmax(**vectors.infos(case), beta=case["params"]["beta"], log=log)


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("values", *FAMILIES), CORES, share=4),
)
def test_recorded_values(harness, case, target, schedule):
    arrays = vectors.arrays(case)
    got = harness.check(recorded(case), target, arrays, schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("defects", *FAMILIES), CORES, share=4),
)
def test_cases_that_acl_gets_wrong(harness, case, target, schedule):
    harness.check(recorded(case), target, schedule=schedule)


@pytest.mark.parametrize("case", vectors.cases("geometry", "softmax_max", "softmax_norm"))
def test_recorded_geometry(case):
    op = acl.Softmax(vectors.infos(case)["src"], log=case["params"].get("is_log", False))
    (stage,) = (stage for stage in op.stages("cortex-a53") if stage.name == case["family"])
    vectors.assert_window(stage.window, case["expect"]["window"])
    for name, tensor in case["expect"]["tensors"].items():
        vectors.assert_geometry(stage.tensors[name], tensor)


@pytest.mark.parametrize("case", vectors.cases("geometry", "validate", ops=["NESoftmaxLayer"]))
def test_recorded_verdicts(case):
    vectors.assert_verdict(case, acl.Softmax.validate(**vectors.infos(case)))


@both_ways
def test_three_channels_end_at_a_guard_page(harness, target, schedule):
    harness.check(acl.Softmax(acl.TensorInfo((1, 64, 64, 3), "f32")), target, schedule=schedule)


@both_ways
@pytest.mark.parametrize(("dtype", "log"), [("f32", False), ("f32", True), ("f16", False)])
def test_masks_and_huge_values(harness, target, schedule, dtype, log):
    op = acl.Softmax(acl.TensorInfo((5, 37), dtype), log=log)
    src = random_inputs(op)["src"]
    huge = np.finfo(src.dtype).max
    src[0, 2:], src[1, :36], src[2, 5], src[3] = -np.inf, -np.inf, huge, -huge
    src[2, 6], src[4, 20] = -huge, np.nan
    got = harness.check(op, target, {"src": src}, schedule=schedule)
    nothing, everything = (-np.inf, 0) if log else (0, 1)
    assert (got[0, 2:] == nothing).all() and got[1, 36] == got[2, 5] == everything
    assert np.isnan(got[4]).all() and not np.isnan(got[:4]).any()


@pytest.mark.parametrize(("target", "log"), [("host", False), ("cortex-a76", True), (MALI, False)])
def test_a_beta_of_zero_levels_numbers_but_keeps_masks_and_nan(harness, target, log):
    op = acl.Softmax(acl.TensorInfo((4, 9), "f32"), beta=0, log=log)
    src = random_inputs(op)["src"] * 3e38
    src[1, 8], src[2, 0], src[3, 4] = -np.inf, np.nan, np.inf
    got = (check if target == MALI else harness.check)(op, target, {"src": src})
    got = np.exp(got) if log else got
    np.testing.assert_allclose(got[:2], [[1 / 9] * 9, [1 / 8] * 8 + [0]], rtol=1e-5)
    assert np.isnan(got[2:]).all()


def test_a_long_row_still_sums_to_one(harness):
    op = acl.Softmax(acl.TensorInfo((300_001,), "f32"))
    assert harness.check(op).sum(dtype=float) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(("dtype", "position"), [("qs8", 5), ("qs16", 13)])
def test_fixed_point_keeps_its_position_and_is_within_a_step(harness, dtype, position):
    op = acl.Softmax(acl.TensorInfo((9, 11), dtype, fixed_point_position=position))
    assert op.dst.fixed_point_position == position
    arrays = random_inputs(op)
    assert abs(harness.check(op, arrays=arrays) - unrounded(op, **arrays)).max() < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"src": acl.TensorInfo((2, 3), "f32"), "axis": 2}, "axis"),
        ({"src": acl.TensorInfo((2, 3), "f32"), "beta": np.nan}, "beta"),
        ({"src": acl.TensorInfo((2, 3), "qasymm8")}, "scale"),
        ({"src": acl.TensorInfo((2, 3), "qs8")}, "fixed_point_position"),
    ],
)
def test_validate_names_the_cause(arguments, message):
    status = acl.Softmax.validate(**arguments)
    assert not status and message in status.message


@st.composite
def softmaxes(draw, dtypes):
    dtype = draw(st.sampled_from(dtypes))
    shape = [
        *draw(st.lists(st.integers(1, 3), max_size=2)),
        *draw(st.tuples(*[strategies.sizes] * 2)),
    ]
    shape[-1] += draw(st.sampled_from([0, 0, 500]))
    meaning = {"fixed_point_position": draw(st.integers(1, 6))} if dtype.startswith("qs") else {}
    return acl.Softmax(
        draw(strategies.tensors(shape, dtype, **meaning)),
        acl.TensorInfo(padding=draw(strategies.paddings), resizable=False),
        beta=draw(st.sampled_from([1, 0.3, 25, -2, 0])),
        axis=draw(st.one_of(st.just(-1), st.integers(0, len(shape) - 1))),
        log=draw(st.booleans()),
    )


INTEGERS = softmaxes(["qasymm8", "qasymm8_signed", "qs8", "qs16"])
FLOATS = softmaxes(["f32", "f16"])


@given(op=FLOATS, data=st.data())
def test_any_floats(harness, op, data):
    assert acl.from_dict(op.to_dict()) == op
    strategies.check_somehow(harness, op, data, schedule=data.draw(strategies.schedules))


@given(op=INTEGERS, data=st.data())
def test_integers_are_the_same_bits_on_any_schedule_and_target(harness, op, data):
    results = [harness.check(op, data.draw(strategies.targets), schedule=x) for x in SCHEDULES]
    np.testing.assert_array_equal(*results)


@given(op=st.one_of(FLOATS, INTEGERS), data=st.data())
def test_any_knobs(harness, op, data):
    strategies.check_somehow(harness, op, data, knobs=data.draw(strategies.knobs(op)))
