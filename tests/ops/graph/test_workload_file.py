import json

import pytest

import tvm_acl as acl
from tvm_acl.ops.graph.workload_file import MAX_FILE_SIZE, read_workloads

GEMM = {
    "op": "gemm",
    "a": {"shape": [2, 3], "dtype": "f32"},
    "b": {"shape": [3, 4], "dtype": "f32"},
}
TEXT = json.dumps(GEMM | {"constants": ["b"]}, indent=1)


def read(tmp_path, content):
    path = tmp_path / "work.json"
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_workloads(path)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.upper().encode(),
        f"[{TEXT}]".encode(),
    ],
    ids=["bom", "utf-16", "crlf", "upper-case", "list"],
)
def test_spellings_of_one_workload(tmp_path, content):
    (workload,) = read(tmp_path, content)
    assert (workload.op, workload.constants) == (acl.from_dict(GEMM), {"b"})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"[]", "no workloads"),
        (TEXT[:-20].encode(), "cut short"),
        (b"\x89PNG\xff\xfe\xfd", "not a workload file"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"op": "gemm", "op": "add"}', "given twice"),
        (GEMM | {"op": "gem"}, "did you mean 'gemm'"),
        (GEMM | {"alpah": 2}, "did you mean 'alpha'"),
        (GEMM | {"constants": ["c"]}, "unknown constant 'c'"),
        (GEMM | {"format": 99}, "newer tvm-acl"),
        (GEMM | {"a": {"shape": [0, 3], "dtype": "f32"}}, "a: .*at least 1"),
        (GEMM | {"a": {"shape": [-2, 3], "dtype": "f32"}}, "a: .*at least 1"),
        (GEMM | {"a": {"shape": [10**12, 3], "dtype": "f32"}}, "a: .*(limit|at most)"),
        ([GEMM, {"name": "second", "op": "gemm"}], "workload 'second': gemm needs 'a'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_file_and_the_cause_are_named(tmp_path, content, message):
    with pytest.raises(acl.ValidationError, match=f"work.json: .*{message}"):
        read(tmp_path, content)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(MAX_FILE_SIZE + 1)
    with pytest.raises(acl.ValidationError, match="limit is 64 MiB"):
        read_workloads(tmp_path / "huge.json")
