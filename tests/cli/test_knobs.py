import json
from pathlib import Path

import pytest

from tests.models.networks import Onnx


@pytest.mark.parametrize(
    ("setting", "words"), [("7.unroll=2", "the last layer is 1"), ("1.depth=2", "layer 1.softmax")]
)
def test_a_number_that_no_longer_fits_a_model_is_a_warning(cli, setting, words):
    net = Onnx()
    x = net.node("MatMul", net.input("x", (4, 4)), net.weights(4, 3))
    Path("net.onnx").write_bytes(net.finish({"y": net.node("Softmax", x)}))
    result = cli("explain", "net.onnx", "--knob", "0.unroll=2", "--knob", setting, "--json")
    assert result.status == 0 and "warning: " in result.err and words in result.err
    assert json.loads(result.out)[0]["operators"][0]["knobs"]["unroll"] == 2
