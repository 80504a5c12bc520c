"""Files that earlier releases wrote. Add a sample for each new version; never change one."""

from pathlib import Path

import numpy as np
import pytest

import tvm_acl as acl
from tvm_acl.compiler import bundle
from tvm_acl.ops import workload_file

SAMPLES = Path(__file__).parents[1] / "data" / "formats"
T = acl.TensorInfo
SAMPLE = acl.GEMM(
    T((5, 6), "f32", padding=(1, 2, 0, 1)),
    T((6, 7), "f32"),
    T((7,), "f32"),
    alpha=0.5,
    activation="relu",
)


@pytest.mark.parametrize("version", range(1, workload_file.FORMAT + 1))
def test_workload_files(version):
    workloads = workload_file.read_workloads(SAMPLES / f"workload-{version}.json")
    assert workloads == [workload_file.Workload("sample", SAMPLE, frozenset("bc"))]


@pytest.mark.parametrize("version", range(1, bundle.FORMAT + 1))
@pytest.mark.parametrize("rebuilt", [False, True])
def test_exports(version, rebuilt, monkeypatch):
    if rebuilt:
        monkeypatch.setattr(bundle, "TVM_VERSION", "a later one")
    module = acl.load(SAMPLES / f"export-{version}")
    assert (module.op, module.target.name) == (SAMPLE, "aarch64")
    a, (b, c) = np.arange(30, dtype=np.float32).reshape(5, 6), module.constants.values()
    with acl.connect("qemu") as device:
        result = device.load(module)(a)
    np.testing.assert_allclose(result, np.maximum(0.5 * a @ b + c, 0), atol=1e-4)
    assert result.any()
