"""Each converter against LiteRT's reference kernels, on seeded draws of its shapes and options."""

import zlib

import pytest

import tests.models.readers.tflite.cases  # noqa: F401
from tests.models.readers.tflite.draws import CASES, assert_right, drawn
from tvm_acl.models.readers.tflite.operators import TABLE

EVERY = [(kind, dtype) for kind, (_, types) in CASES.items() for dtype in types]


def test_every_converter_has_a_case():
    assert {x.operator.removeprefix("custom ") for x in TABLE} == set(CASES)


@pytest.mark.parametrize("kind", CASES)
def test_one_draw(save, kind):
    types = CASES[kind][1]
    assert_right(save, drawn(kind, types[zlib.crc32(kind.encode()) % len(types)], 0))


@pytest.mark.sweep
@pytest.mark.parametrize(("kind", "dtype"), EVERY)
def test_many_draws(save, kind, dtype):
    for seed in range(1, 9):
        assert_right(save, drawn(kind, dtype, seed))


@pytest.mark.sweep
@pytest.mark.parametrize(("kind", "dtype"), EVERY)
def test_on_arm(save, kind, dtype):
    assert_right(save, drawn(kind, dtype, 9), "raspberry-pi-5")
