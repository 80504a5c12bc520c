import pytest

import tvm_acl as acl
from tests.support import vectors
from tests.support.harness import TARGETS


@pytest.mark.parametrize(
    ("case", "target", "schedule"),
    vectors.everywhere(vectors.cases("values", "add"), TARGETS, ["auto"], share=3),
)
def test_recorded_values(harness, case, target, schedule):
    arrays = vectors.arrays(case)
    got = harness.check(acl.Add(**vectors.infos(case)), target, arrays, schedule=schedule)
    vectors.assert_recorded(case, got, arrays["dst"])
