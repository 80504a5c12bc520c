"""Interleave4x4 and Transpose1xW."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.support import strategies, vectors
from tests.support.harness import TARGETS

KINDS = {
    "NEGEMMInterleave4x4Kernel": acl.Interleave4x4,
    "NEGEMMTranspose1xWKernel": acl.Transpose1xW,
}
FAMILIES = ("interleave4x4", "transpose1xw")
TYPES = "qs8 qasymm8 qasymm8_signed u8 s8 qs16 u16 s16 f16 u32 s32 f32".split()  # noqa: SIM905


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("case", vectors.cases("values", *FAMILIES))
def test_recorded_values(harness, case, target):
    arrays = vectors.arrays(case)
    got = harness.check(KINDS[case["op"]](**vectors.infos(case)), target, {"src": arrays["src"]})
    np.testing.assert_array_equal(got, np.where(arrays["defined"], arrays["dst"], 0))


@pytest.mark.parametrize("case", vectors.cases("geometry", *FAMILIES))
def test_recorded_geometry(case):
    op = KINDS[case["op"]](**vectors.infos(case))
    vectors.assert_window(op.window, case["expect"]["window"])
    for name, recorded in case["expect"]["tensors"].items():
        vectors.assert_geometry(getattr(op, name), recorded)
    assert op.dst.valid_region.shape == op.dst.shape


@pytest.mark.parametrize("case", vectors.cases("geometry", "validate", ops=KINDS))
def test_recorded_verdicts(case):
    infos = vectors.infos(case)
    vectors.assert_verdict(case, KINDS[case["op"]].validate(**infos))
    assert infos == vectors.infos(case)


def test_a_ragged_last_block_is_counted(harness):
    op = acl.Interleave4x4(acl.TensorInfo((10, 6), "f32"))
    assert harness.check(op).shape == (3, 24)


@pytest.mark.parametrize("kind", KINDS.values())
def test_fixed_point_positions_must_agree(kind):
    src = acl.TensorInfo((4, 16), "qs8", fixed_point_position=3)
    assert kind(src).dst.fixed_point_position == 3
    assert "fixed point" in kind.validate(src, acl.TensorInfo(fixed_point_position=4)).message


@pytest.mark.parametrize("kind", KINDS.values())
@pytest.mark.parametrize("dtype", TYPES)
def test_every_type(harness, kind, dtype):
    harness.check(kind(acl.TensorInfo((2, 5, 19), dtype)))


@given(st.data())
def test_any_shape_and_padding(harness, data):
    kind = data.draw(st.sampled_from(list(KINDS.values())))
    shape = data.draw(st.lists(strategies.sizes, min_size=1, max_size=3))
    dtype = data.draw(st.sampled_from(["u8", "f16", "s32"]))
    src, dst = (
        acl.TensorInfo(x, dtype, padding=data.draw(strategies.paddings)) for x in (shape, None)
    )
    harness.check(
        kind(src, dst), data.draw(strategies.targets), threads=data.draw(strategies.threads)
    )
