import json

from typer.testing import CliRunner

import tvm_acl as acl
from benchmarks.cli import app


def test_the_benchmark_times_us_beside_the_drivers_copy(tmp_path):
    op = acl.SpaceToBatch(acl.TensorInfo((1, 4, 4, 4), "f32", layout="NHWC"), block=2)
    (file := tmp_path / "workload.json").write_text(json.dumps(op.to_dict()))
    result = CliRunner().invoke(app, [str(file), "--target", "opencl", "--json"])
    (row,) = json.loads(result.stdout)
    assert set(row["cost"]) == {"tvm-acl", "memcpy"} and min(row["cost"].values()) > 0
