import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from tvm_acl.cli.app import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def refused(self, *words, status=2):
        """With one message, which has all the words."""
        assert (self.status, self.out) == (status, ""), self.err
        assert self.err.count("error: ") == 1, self.err
        for word in words:
            assert word in self.err


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    """Runs the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Result(stopped.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def write(cli):
    """Writes a file of small GEMMs, each with its own changes, and returns its name."""

    def workloads(*changes):
        a, b = ({"shape": shape, "dtype": "f32"} for shape in ([5, 6], [6, 7]))
        gemm = {"op": "gemm", "a": a, "b": b, "constants": ["b"]}
        Path("w.json").write_text(json.dumps([gemm | change for change in changes]))
        return "w.json"

    return workloads


@pytest.fixture
def gemm(write):
    return write({"name": "layer"})


@pytest.fixture
def a():
    return np.arange(30, dtype=np.float32).reshape(5, 6)


@pytest.fixture
def b():
    return np.arange(42, dtype=np.float32).reshape(6, 7) - 20
