from pathlib import Path

import pytest

from tests.models.networks import Onnx


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_bar_shows_only_on_a_terminal(cli, monkeypatch, on_terminal):
    monkeypatch.setenv("TVM_ACL_CACHE", str(Path("cache").absolute()))
    if on_terminal:
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm")
    net = Onnx()
    x = net.node("MatMul", net.input("x", (2, 4)), net.weights(4, 3))
    Path("net.onnx").write_bytes(net.finish({"y": net.node("Softmax", x)}))
    result = cli("run", "net.onnx", "--json")
    assert result.json[0]["name"] == "net"
    assert "Scheduling" in result.err if on_terminal else result.err == ""
