"""Planted faults, to show that the checks which the other tests rely on can fail."""

import dataclasses

import pytest

import tvm_acl as acl
from tvm_acl.ops.indexing import stage

ROWS = acl.TensorInfo((2, 5), "f32")
PLAIN = acl.Schedule("plain", lambda *_: None)


def adding_from(offset, a=ROWS):
    @dataclasses.dataclass(frozen=True)
    class Astray(acl.Add):
        def _define(self, tensors, layout, name):
            return stage(
                name, a.shape, lambda y, x: tensors["a"](y, x + offset) + tensors["b"](y, x)
            )

    return Astray(a, ROWS)


def test_the_right_code_passes(harness):
    assert harness.check(adding_from(0), schedule=PLAIN).shape == ROWS.shape


@pytest.mark.parametrize("target", ["host", "cortex-a53"])
@pytest.mark.parametrize("offset", [1, -1])
def test_a_read_past_either_end_hits_a_guard_page(harness, target, offset):
    with pytest.raises(acl.DeviceError, match="SIGSEGV"):
        harness.check(adding_from(offset), target, schedule=PLAIN)


def test_a_read_of_padding_poisons_the_result(harness):
    with pytest.raises(AssertionError, match="elements are wrong"):
        harness.check(adding_from(1, ROWS.replace(padding=1)), schedule=PLAIN)
