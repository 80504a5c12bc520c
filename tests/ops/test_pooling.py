import pytest

import tvm_acl as acl
from tests.support import vectors
from tests.support.harness import TARGETS


def recorded(case):
    params = case["params"]
    return acl.Pooling(
        **vectors.infos(case),
        **vectors.spatial(params, "kernel", "stride", "pad"),
        kind=params["pool"],
        exclude_padding=params["exclude_padding"],
    )


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("values", "pool"), TARGETS, ["auto"], share=3),
)
def test_recorded_values(harness, case, target, schedule):
    arrays = vectors.arrays(case)
    got = harness.check(recorded(case), target, arrays, schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])
