import numpy as np
import pytest

import tvm_acl as acl
from tvm_acl.compiler import code

A, B = acl.TensorInfo((3, 5), "f32"), acl.TensorInfo((5, 8), "f32")
GEMM = acl.GEMM(A, B)
ONES = np.ones(B.shape, np.float32)


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """A list that grows whenever a build misses a cache that starts empty."""
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path))
    seen, assemble = [], code.assemble
    monkeypatch.setattr(code, "assemble", lambda *x: seen.append(x) or assemble(*x))
    return seen


def test_whatever_changes_the_code_is_in_the_key(compilations):
    builds = [
        (GEMM, {}),
        (acl.GEMM(A, B, alpha=2), {}),
        (acl.GEMM(A.replace(padding=1), B), {}),
        (GEMM, {"target": "cortex-a53"}),
        (GEMM, {"schedule": "acl"}),
        (GEMM, {"knobs": {"unroll": 7}}),
        (GEMM, {"threads": 2}),
        (GEMM, {"constants": {"b": ONES}}),
        (GEMM, {"schedule": acl.Schedule("mine", lambda *_: None)}),
        (GEMM, {"schedule": acl.Schedule("mine", lambda s, *_: s.unroll(s.get_loops("dst")[0]))}),
    ]
    for _ in range(2):
        for op, options in builds:
            acl.build(op, **options)
        assert len(compilations) == len(builds)


def test_other_constants_share_the_code_but_not_the_result(compilations):
    a = np.ones(A.shape, np.float32)
    results = [acl.build(GEMM, constants={"b": ONES * n})(a)[0, 0] for n in (1, 3)]
    assert results == [5, 15] and len(compilations) == 1


def test_a_damaged_entry_is_only_a_miss(compilations, tmp_path):
    acl.build(GEMM)
    for path in tmp_path.rglob("*.*"):
        path.write_bytes(path.read_bytes()[:100])
    assert (acl.build(GEMM)(np.ones(A.shape, np.float32), ONES) == 5).all()
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written_is_only_a_miss(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path / "file"))
    assert (acl.build(GEMM)(np.ones(A.shape, np.float32), ONES) == 5).all()
