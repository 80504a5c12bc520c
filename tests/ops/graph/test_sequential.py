import numpy as np
import pytest

import tvm_acl as acl
from tvm_acl.oracle.data import random_inputs

PRODUCT = acl.GEMMLowp(
    acl.TensorInfo((5, 19), "qasymm8", scale=0.02, zero_point=121),
    acl.TensorInfo((19, 10), "qasymm8_signed", scale=0.01, zero_point=-3),
    dst=acl.TensorInfo(dtype="qasymm8", scale=0.06, zero_point=128),
)
SOFTMAX = acl.Softmax(PRODUCT.dst)
CLASSIFIER = acl.Sequential([PRODUCT, SOFTMAX])


@pytest.mark.parametrize(("target", "schedule"), [("host", "acl"), ("cortex-a76", "auto")])
def test_a_chain_is_one_module(harness, target, schedule):
    arrays = random_inputs(CLASSIFIER)
    got = harness.check(CLASSIFIER, target, arrays, ["b"], schedule=schedule)
    np.testing.assert_array_equal(got, acl.build(SOFTMAX)(acl.reference(PRODUCT, **arrays)))


@pytest.mark.parametrize(("address", "target"), [("local", "host"), ("qemu", "cortex-a76")])
def test_a_tensor_stays_on_the_device_between_modules(address, target):
    arrays = random_inputs(CLASSIFIER)
    with acl.connect(address) as device:
        first, second = (device.load(acl.build(op, target)) for op in CLASSIFIER.ops)
        between = device.tensor(PRODUCT.dst)
        assert first(**arrays, out=between) is between
        got = second(between)
        np.testing.assert_array_equal(between.numpy(), acl.reference(PRODUCT, **arrays))
    np.testing.assert_array_equal(got, acl.build(CLASSIFIER)(**arrays))


def test_shared_names_get_their_position(harness):
    square = acl.TensorInfo((6, 6), "f32")
    chain = acl.Sequential([acl.GEMM(square, square), acl.Softmax(square), acl.Add(square, square)])
    assert list(chain.inputs) == ["a", "b_0", "b_2"]
    assert acl.from_dict(chain.to_dict()) == chain
    harness.check(chain, threads=2)


@pytest.mark.parametrize(
    ("following", "message"),
    [
        (acl.Softmax(PRODUCT.dst.replace(shape=(10, 5))), "the operator before gives (5, 10)"),
        (acl.Softmax(PRODUCT.dst.replace(scale=1)), "quantization"),
        (acl.Softmax(acl.TensorInfo((5, 10), "f32")), "data types"),
        ("softmax", "not an operator"),
    ],
)
def test_a_broken_link_is_named(following, message):
    status = acl.Sequential.validate([PRODUCT, following])
    assert status.message.startswith("ops[1]") and message in status.message
