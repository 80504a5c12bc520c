import sys

import numpy as np
import onnx
import pytest

import tvm_acl as acl
from tests.models.networks import Tflite, classifier, residual_block


def refusal(path, **options):
    with pytest.raises(acl.ValidationError) as caught:
        acl.load_model(path, **options)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


@pytest.mark.parametrize("content", [classifier("qasymm8_signed"), residual_block()], ids=len)
def test_a_file_cut_anywhere(save, content):
    suffix = save(content).suffix[1:]
    assert "is empty" in refusal(save(b"", suffix))
    for size in np.linspace(8, len(content) - 8, 40, dtype=int):
        assert "cut short" in refusal(save(content[:size], suffix))


@pytest.mark.parametrize(
    ("content", "suffix", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(99)), "tflite", "not a TFLite model"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(99)), "onnx", "not an ONNX model"),
        (residual_block(), "tflite", "not a TFLite model"),
        (classifier("f32"), "onnx", "must end in .tflite"),
        (residual_block(), "pt", "must end in .tflite"),
        (b"version https://git-lfs.github.com/spec/v1\n", "onnx", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file(save, content, suffix, cause):
    assert cause in refusal(save(content, suffix))


def test_a_missing_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent.onnx")


def test_weights_in_a_file_of_their_own(tmp_path):
    path, model = tmp_path / "net.onnx", onnx.load_from_string(residual_block())
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert len(acl.load_model(path).layers) == 7
    (tmp_path / "weights").unlink()
    assert "external weights cannot be read" in refusal(path)


@pytest.mark.parametrize("kind", ["MyCustomOp", "SKIP_GRAM"])
def test_an_unsupported_tflite_operator(save, capfd, kind):
    net = Tflite("f32")
    x = net.input("x", net.info((4,)))
    path = save(net.finish({"y": net.node(kind, [x], net.like(x))}))
    assert f"'y' ({kind}, version 1): this operator is not supported" in refusal(path)
    assert capfd.readouterr() == ("", "")


def test_open_dimensions(save):
    path = save(residual_block(("batch", 3, 10, 12)))
    assert "[batch, 3, 10, 12]. Give it, as in --shape image=1,3,10,12" in refusal(path)
    assert "did you mean 'image'?" in refusal(path, shapes={"imag": (1, 3, 10, 12)})
    assert "cannot be [1, 10, 12, 3]" in refusal(path, shapes={"image": (1, 10, 12, 3)})
    assert "at least 1, not 0" in refusal(path, shapes={"image": (0, 3, 10, 12)})
    assert acl.load_model(path, {"image": (2, 3, 10, 12)}).outputs["logits"].shape == (2, 5)


@pytest.mark.parametrize("package", ["onnx", "tflite"])
def test_a_missing_importer_is_named(save, monkeypatch, package):
    path = save(b"a model", package)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(acl.ToolError, match=rf"pip install 'tvm-acl\[{package}\]'"):
        acl.load_model(path)
