"""`pytest tests/models --models FOLDER` runs each model in the folder, such as MLPerf Tiny's."""

import pytest

import tvm_acl as acl
from benchmarks.models.resnet18 import resnet18
from tests.models.peers import assert_agrees

TARGETS = ["host", "raspberry-pi-5", "opencl"]


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_from_the_folder(model_file, target):
    with acl.connect() as device:
        assert_agrees(model_file, acl.build(acl.load_model(model_file), target), device, count=20)


@pytest.mark.sweep
@pytest.mark.parametrize("target", TARGETS)
def test_resnet18(target):
    model = acl.load_model(resnet18())
    assert not model.fallbacks
    with acl.connect(timeout=900) as device:
        count = 20 if target == "host" else 2
        assert_agrees(resnet18(), acl.build(model, target), device, count)
