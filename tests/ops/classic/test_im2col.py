"""Im2Col, Col2Im and WeightsReshape on the CPU."""

import numpy as np
import pytest
from hypothesis import given

import tvm_acl as acl
from tests.support import movement, vectors

FAMILIES = ("im2col", "col2im", "weights_reshape")
IMAGE = acl.TensorInfo((1, 5, 7, 6), "f32", layout="NHWC")
FILTERS = acl.TensorInfo((6, 3, 3, 2), "f32")


@pytest.mark.parametrize(("case", "target"), movement.spread(FAMILIES, movement.CPUS))
def test_recorded_values(harness, case, target):
    movement.check_recorded(harness, case, target)


@pytest.mark.parametrize("case", vectors.cases("geometry", *FAMILIES))
def test_recorded_geometry(case):
    movement.check_geometry(case)


@pytest.mark.parametrize(
    "case",
    vectors.cases(
        "geometry", "validate", ops=("NEIm2ColKernel", "NECol2ImKernel", "NEWeightsReshapeKernel")
    ),
)
def test_recorded_verdicts(case):
    kernel, arguments = movement.translate(case)
    vectors.assert_verdict(case, kernel.validate(**arguments))


@given(op=movement.im2cols())
def test_any_im2col(harness, op):
    harness.check(op, threads=2)


@given(op=movement.col2ims() | movement.weights_reshapes())
def test_any_col2im_or_weights_reshape(harness, op):
    harness.check(op, threads=2)


def test_channels_that_end_in_part_of_a_vector(harness):
    src = acl.TensorInfo((4, 3, 42), "qasymm8", layout="NHWC", scale=0.5, zero_point=9)
    harness.check(acl.Im2Col(src, kernel=2, pad="same", groups=2), "cortex-a53")


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_the_three_make_a_grouped_convolution(layout):
    generator = np.random.default_rng(0)
    image, filters, bias = (
        generator.integers(-9, 9, shape).astype(np.float32)
        for shape in ((2, 4, 5, 6), (6, 2, 3, 2), (6,))
    )
    want = np.zeros((2, 6, 3, 5), np.float32)
    for n, o, y, x in np.ndindex(want.shape):
        patch = image[n, o // 3 * 2 :][:2, y : y + 3, x : x + 2]
        want[n, o, y, x] = (patch * filters[o]).sum() + bias[o]

    if layout == "NHWC":
        image, filters = np.moveaxis(image, 1, 3), np.moveaxis(filters, 1, 3)

    def run(kernel, /, *arrays, **parameters):
        infos = (acl.TensorInfo(array.shape, "f32", layout=layout) for array in arrays)
        return acl.reference(kernel(*infos, groups=2, **parameters), *arrays)

    rows = run(acl.Im2Col, image, kernel=(3, 2), has_bias=True)
    product = rows @ run(acl.WeightsReshape, filters, bias)
    np.testing.assert_array_equal(run(acl.Col2Im, product, convolved=(3, 5)), want)


def test_per_channel_scales_follow_the_filters():
    src = acl.TensorInfo((3, 1, 1, 2), "qsymm8_per_channel", scale=(1.0, 2.0, 3.0))
    assert acl.WeightsReshape(src).dst == src.replace(shape=(2, 3))


@pytest.mark.parametrize(
    ("kernel", "arguments", "words"),
    [
        (acl.Im2Col, {"src": IMAGE}, "needs kernel"),
        (acl.Im2Col, {"src": IMAGE.replace(layout=None), "kernel": 1}, "layout"),
        (acl.Im2Col, {"src": IMAGE, "kernel": 3, "dilation": 3}, "spans (7, 7)"),
        (acl.Im2Col, {"src": IMAGE, "kernel": 1, "groups": 4}, "does not divide the 6 channels"),
        (acl.Col2Im, {"src": IMAGE}, "needs convolved"),
        (acl.Col2Im, {"src": IMAGE, "convolved": (7, 1)}, "(N, 1, 7, C)"),
        (
            acl.Col2Im,
            {"src": IMAGE, "dst": acl.TensorInfo(layout="NHWC"), "convolved": (7, 1), "groups": 5},
            "gives NCHW",
        ),
        (acl.WeightsReshape, {"src": FILTERS.replace(shape=(6, 3))}, "it has rank 2"),
        (acl.WeightsReshape, {"src": FILTERS, "groups": 4}, "does not divide the 6 filters"),
        (acl.WeightsReshape, {"src": FILTERS, "bias": acl.TensorInfo((6,), "f16")}, "data types"),
    ],
)
def test_refusals_name_the_cause(kernel, arguments, words):
    status = kernel.validate(**arguments)
    assert not status and words in status.message
