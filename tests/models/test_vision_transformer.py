"""The README's commands for a pretrained vision transformer, as they are written there."""

import json
import os
import re
import shlex
import sys

import pytest

from tests.test_packaging import PIP, ROOT, call


@pytest.mark.sweep
@pytest.mark.usefixtures("with_torch")
def test_it_runs_on_a_raspberry_pi_5_with_no_fallback_and_agrees_with_pytorch(tmp_path):
    lines = re.findall(r"^[^#\n]* dinov2\.pt2[^#\n]*", (ROOT / "README.md").read_text(), re.M)
    (_, script, file), (_, *run) = map(shlex.split, lines)
    call(sys.executable, *PIP, "--target", tmp_path / "packages", "transformers")
    with_transformers = os.environ | {"PYTHONPATH": str(tmp_path / "packages")}
    call(sys.executable, ROOT / script, file, cwd=tmp_path, env=with_transformers)

    def report(*arguments):
        command = sys.executable, "-m", "tvm_acl", *arguments, "--json"
        return json.loads(call(*command, cwd=tmp_path))[0]

    assert report("explain", file, "--target", "raspberry-pi-5")["fallbacks"] == {}
    result = report(*run)
    assert (result["target"], result["device"], result["correct"]) == ("cortex-a76", "qemu", True)
    assert (result["peer"]["runtime"], result["peer"]["agrees"]) == ("PyTorch", True)
