import sys

import numpy as np
import pytest

import tvm_acl as acl
from tests.compiler.export.programs import execute, link
from tests.models.networks import classifier, residual_block
from tests.models.peers import assert_close, onnxruntime
from tvm_acl.compiler.export import load
from tvm_acl.oracle.data import random_inputs

CLASSIFY = """\
#include <stdio.h>
#include "net.h"
static int8_t image[NET_SERVING_0_BYTES], scores[NET_SCORES_BYTES];
static char scratch[NET_SCRATCH_SIZE] __attribute__((aligned(NET_ALIGNMENT)));
int main(void) {
  if (NET_SCORES_SCALE != 1.0f / 256 || NET_SCORES_ZERO_POINT != -128) return 1;
  if (!fread(image, sizeof image, 1, stdin)) return 1;
  if (net_run(image, scores, NULL, scratch, NULL)) return 1;
  return !fwrite(scores, sizeof scores, 1, stdout);
}
"""
TWO_OUTPUTS = """\
#include <stdio.h>
#include "net.h"
static float image[NET_IMAGE_BYTES / 4], logits[5], features[NET_FEATURES_BYTES / 4];
static char packed[NET_PACKED_SIZE] __attribute__((aligned(NET_ALIGNMENT)));
static char scratch[NET_SCRATCH_SIZE] __attribute__((aligned(NET_ALIGNMENT)));
int main(void) {
  if (!fread(image, sizeof image, 1, stdin) || net_prepare(packed)) return 1;
  if (net_run(image, logits, features, packed, scratch, NULL)) return 1;
  return !fwrite(logits, sizeof logits, 1, stdout) || !fwrite(features, sizeof features, 1, stdout);
}
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A model with a fallback. Returns the folder, an input, and what ONNX Runtime gives for it."""
    folder = tmp_path_factory.mktemp("model")
    path = folder / "net.onnx"
    path.write_bytes(residual_block())
    model = acl.load_model(path)
    acl.build(model).export(folder, "net")
    inputs = random_inputs(model)
    want = onnxruntime(path, inputs)
    path.unlink()
    return folder, inputs["image"], want


def test_a_quantized_model_is_one_c_function(tmp_path):
    (tmp_path / "net.tflite").write_bytes(classifier("qasymm8_signed"))
    module = acl.build(acl.load_model(tmp_path / "net.tflite"), "raspberry-pi-5")
    module.export(tmp_path, "net", embed=True)
    (image,) = random_inputs(module.op).values()
    program = link(tmp_path, "aarch64", CLASSIFY, "-lnet")
    with acl.connect() as device:
        want = device.load(module)(image)
    assert execute(program, module.target, image.tobytes(), emulate=True) == want.tobytes()
    assert len(np.unique(want)) > 2


def test_fallbacks_need_only_libm(exported):
    folder, image, want = exported
    target = acl.Target.parse("host")
    program = link(folder, target.arch, TWO_OUTPUTS, "-lnet", "-lm")
    flat = np.frombuffer(execute(program, target, image.tobytes()), np.float32)
    assert_close({"logits": flat[None, :5], "features": flat[5:].reshape(1, 8, 10, 12)}, want)


@pytest.mark.parametrize("rebuilt", [False, True])
def test_an_export_loads_without_the_file_or_the_importer(exported, monkeypatch, rebuilt):
    folder, image, want = exported
    monkeypatch.setitem(sys.modules, "onnx", None)
    if rebuilt:
        monkeypatch.setattr(load, "TVM_VERSION", "a later one")
    module = acl.load(folder)
    assert list(module.op.fallbacks.values()) == ["atan"]
    assert_close(module(image=image), want)


def test_a_workload_file_cannot_bring_a_fallbacks_code(exported):
    model = acl.load(exported[0]).op
    for op in (model, *(model.layers[name] for name in model.fallbacks)):
        with pytest.raises(acl.ValidationError, match="unknown op"):
            acl.from_dict(op.to_dict())
