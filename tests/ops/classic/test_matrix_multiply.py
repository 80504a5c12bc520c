import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tvm_acl as acl
from tests.support import strategies, vectors
from tvm_acl.oracle.data import random_inputs

CLASSES = ("NEGEMMMatrixMultiplyKernel", "NEGEMMLowpMatrixMultiplyKernel")


def arguments(case):
    return vectors.infos(case) | {
        key: case["params"][key] for key in "mnk" if key in case["params"]
    }


@pytest.mark.parametrize("case", vectors.cases("geometry", "mm_kernel", "lowp_mm_kernel"))
def test_recorded_geometry(case):
    op = acl.MatrixMultiply(**arguments(case))
    vectors.assert_window(op.window, case["expect"]["window"])
    for name, recorded in case["expect"]["tensors"].items():
        vectors.assert_geometry(getattr(op, name), recorded)


@pytest.mark.parametrize("case", vectors.cases("geometry", "validate", ops=CLASSES))
def test_recorded_verdicts(case):
    vectors.assert_verdict(case, acl.MatrixMultiply.validate(**arguments(case)))


def test_b_must_be_whole_panels():
    a, b = acl.TensorInfo((2, 12), "qasymm8"), acl.TensorInfo((2, 40), "qasymm8")
    assert "b must end in (2, 48)" in acl.MatrixMultiply.validate(a, b, m=5, n=19).message


@given(st.data())
def test_product_of_reshaped_operands(harness, data):
    m, n, k = (data.draw(strategies.sizes) for _ in range(3))
    batch = data.draw(st.sampled_from([(), (2,)]))
    dtypes = data.draw(
        st.sampled_from([("f32", "f32"), ("f16", "f16"), ("u8", "u8"), ("u8", "s8")])
    )
    infos = acl.TensorInfo((*batch, m, k), dtypes[0]), acl.TensorInfo((k, n), dtypes[1])
    kernels = acl.Interleave4x4(infos[0]), acl.Transpose1xW(infos[1])
    a, b = (random_inputs(kernel)["src"] for kernel in kernels)
    want = a.astype(float) @ b.astype(float)
    if m > 1:
        infos = [kernel.dst for kernel in kernels]
        a, b = acl.reference(kernels[0], a), acl.reference(kernels[1], b)

    op = acl.MatrixMultiply(*infos, m=m, n=n)
    got = harness.check(op, data.draw(strategies.targets), {"a": a, "b": b})

    np.testing.assert_allclose(
        got, want, atol={"f32": 1e-5, "f16": 5e-2, "u8": 0}[dtypes[0]], rtol=0
    )
