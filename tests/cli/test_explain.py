import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvm_acl as acl
from tvm_acl.cli.plot import _Ruler
from tvm_acl.core.access import Span


def test_stages_windows_padding_and_memory(cli, gemm):
    (report,) = cli("explain", gemm, "--target", "aarch64", "--schedule", "acl", "--json").json
    interleave, transpose, multiply = report["operators"][0]["stages"]
    assert (transpose["name"], multiply["name"]) == ("transpose1xw", "matrix_multiply")
    assert (interleave["window"], interleave["steps"]) == ([[0, 8, 4], [0, 8, 4]], [4, 4])
    assert [(x["name"], x["shape"], x["padding"]) for x in interleave["tensors"]] == [
        ("a", [5, 6], [0, 0, 0, 0]),
        ("interleaved", [2, 24], [0, 8, 0, 0]),
    ]
    temporaries = {x["name"]: (x["memory"], x["bytes"]) for x in report["temporaries"]}
    assert temporaries["interleaved"] == ("scratch", 2 * 32 * 4)
    assert [x["role"] for x in report["tensors"]] == ["input", "constant", "output"]


def test_the_tile_and_where_it_came_from(cli, gemm, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))  # no compiler is needed
    assert "the schedule's defaults" in cli("explain", gemm, "--target", "aarch64").out
    text = cli("explain", gemm, "--target", "aarch64", "--knob", "tile=[2, 8]").out
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"layer for aarch64", "tile 2 x 8", "knobs from given"} < set(lines)


def test_a_sequential(cli, gemm):
    first = json.loads(Path(gemm).read_text())[0]
    second = {"op": "transpose1xw", "src": {"shape": [5, 7], "dtype": "f32"}}
    Path(gemm).write_text(json.dumps({"op": "sequential", "ops": [first, second]}))
    (report,) = cli("explain", gemm, "--knob", "0.unroll=2", "--json").json
    assert [x["name"] for x in report["operators"]] == ["0.gemm", "1.transpose1xw"]
    assert report["operators"][0]["knobs"]["unroll"] == 2
    assert "dst_0" in [x["name"] for x in report["temporaries"]]
    cli("explain", gemm, "--knob", "unroll=2").refused("as in 0.unroll=2")


def test_the_plot_of_a_huge_tensor_is_small_and_keeps_names_as_text(cli):
    name = r"<b>$\frac$ & co"
    src = {"shape": [30001, 20002], "dtype": "u8"}
    Path("w.json").write_text(json.dumps({"name": name, "op": "interleave4x4", "src": src}))
    assert cli("explain", "w.json", "--plot", "windows.SVG").status == 0
    texts = [x.text for x in ElementTree.parse("windows.SVG").iterfind(".//{*}text")]
    assert any(name in text for text in texts)
    assert {"src  u8[30001, 20002]  padding (0, 6, 3, 0)", "30001", "20002", "20008"} < set(texts)
    assert Path("windows.SVG").stat().st_size < 100_000
    cli("explain", "w.json", "--plot", "windows.doc").refused("--plot suffix")


@settings(max_examples=200)
@given(
    size=st.integers(1, 50) | st.integers(1, 10**8),
    padding=st.tuples(*[st.sampled_from([0, 1, 36, 5000])] * 2),
    step=st.sampled_from([1, 4, 16, 1000]),
)
def test_a_ruler_fits_and_keeps_order(size, padding, step):
    window = acl.Window.covering(acl.TensorInfo((size,), "u8"), acl.Steps(step))
    ruler = _Ruler(size, padding, Span(0, 0, step), window, room=40)
    assert ruler.length == pytest.approx(min(40, ruler.marks[-1] - ruler.marks[0]))
    assert (np.diff(ruler.places) > 0).all()
    assert (ruler.steps[0], ruler.steps[-1]) == ((0, step), (window.x.end - step, window.x.end))
