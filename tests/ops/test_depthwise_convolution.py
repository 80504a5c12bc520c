import pytest

import tvm_acl as acl
from tests.support import vectors
from tests.support.harness import TARGETS


def recorded(case):
    params = case["params"]
    return acl.DepthwiseConvolution(
        **vectors.infos(case),
        **vectors.spatial(params, "stride", "dilation", "pad"),
        depth_multiplier=params["depth_multiplier"],
        activation=vectors.activation(params),
    )


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("values", "depthwise"), TARGETS, ["auto"], share=3),
)
def test_recorded_values(harness, case, target, schedule):
    arrays = vectors.arrays(case)
    got = harness.check(recorded(case), target, arrays, ["weights"], schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])
