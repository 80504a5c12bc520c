import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tvm_acl.oracle.table import ORACLES

CLASSIC = "llvm -mtriple=aarch64-linux-gnu -mattr=+neon"


def saved(path):
    with np.load(path) as arrays:
        return dict(arrays)


def test_on_the_host(cli, gemm, a, b):
    np.savez("in.npz", b=b, a=a)
    (report,) = cli("run", gemm, "--inputs", "in.npz", "--outputs", "o/r", "--check", "--json").json
    np.testing.assert_array_equal(saved("o/r")["dst"], a @ b)
    assert (report["device"], report["correct"], report["random_inputs"]) == ("local", True, [])
    assert report["seconds"] > 0


def test_under_qemu_no_time_is_shown(cli, gemm, a, b):
    np.savez_compressed("in.npz", np.asfortranarray(a), b.astype(">f4"))
    options = ("--target", CLASSIC, "--device", "qemu", "--inputs", "in.npz", "--outputs", "r.npz")
    (report,) = cli("run", gemm, *options, "--json").json
    np.testing.assert_array_equal(saved("r.npz")["dst"], a @ b)
    assert (report["target"], report["emulated"]) == ("aarch64", True)
    assert report["seconds"] is report["correct"] is None


def test_the_target_follows_the_device(cli, gemm):
    result = cli("run", gemm, "--device", "qemu:cortex-a53", "--check")
    assert result.out.split()[-7:-4] == ["layer", "cortex-a53", "qemu:cortex-a53"]
    assert result.out.split()[-2:] == ["emulated", "correct"]


def test_a_device_that_lacks_features_is_a_fault(cli, gemm):
    result = cli("run", gemm, "--target", "cortex-a76", "--device", "qemu:cortex-a53")
    result.refused("lacks dotprod", status=1)


def test_a_missing_program_names_its_package(cli, gemm, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    cli("run", gemm, "--device", "qemu").refused("apt-get install qemu-user", status=1)


def test_a_wrong_result_is_a_failure(cli, gemm, monkeypatch):
    true = ORACLES["gemm"]
    wrong = true._replace(reference=lambda *args, **arrays: true.reference(*args, **arrays) + 1)
    monkeypatch.setitem(ORACLES, "gemm", wrong)
    result = cli("run", gemm, "--check")
    assert result.status == 1
    assert "WRONG" in result.out
    assert "'layer': dst: 35 of 35 elements are wrong" in result.err


def test_several_workloads_have_their_own_arrays(cli, write, a, b):
    file = write({"name": "x"}, {"name": "skipped"}, {"name": "x"})
    np.savez("in.npz", **{"a": a, "x/b": b, "x-2/b": -b, "skipped/b": b})
    options = ("--only", "x", "--only", "x-2", "--inputs", "in.npz", "--outputs", "r.npz")
    assert cli("run", file, *options)[::2] == (0, "")
    np.testing.assert_equal(saved("r.npz"), {"x/dst": a @ b, "x-2/dst": a @ -b})


def test_inputs_that_are_left_out_are_seeded_and_announced(cli, gemm, b):
    np.savez("in.npz", b=b, dst=b)
    for name in ("1.npz", "2.npz"):
        result = cli("run", gemm, "--inputs", "in.npz", "--outputs", name)
        assert "lacks a: using random data" in result.err
        assert "'dst' is not used" in result.err
    np.testing.assert_equal(saved("1.npz"), saved("2.npz"))
    assert saved("1.npz")["dst"].all()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(f"{name}.npy", content)
    return buffer.getvalue()


A = npy(np.ones((5, 6), np.float32))
HUGE = A.replace(b"(5, 6), }" + b" " * 14, b"(99999999, 99999999), }")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (npz(a=npy(np.array([print]))), "a holds pickled objects"),
        (npz(a=HUGE), "a has shape (99999999, 99999999), but must have shape (5, 6)"),
        (npz(a=npy(np.ones((5, 6)))), "a has dtype float64, but F32 needs float32"),
        (npz(a=npy(np.full((5, 6), "text"))), "not a number"),
        (npz(arr_1=A), "arr_1 (for b) has shape (5, 6)"),
        (npz(arr_2=A), "arr_2 is one too many for the inputs a, b"),
        (npz(a=A, arr_0=A), "a is given twice"),
        (npz(A=A), "did you mean 'a'"),
        (npz(), "no arrays"),
        (npz(a=A)[:-30], "cut short"),
        (npz(a=A[:-4]), "cut short"),
        (npz(a=A[:20]), "cut short"),
        (npz(a=A).replace(b"\x80\x3f", b"\x80\x40", 1), "damaged"),
        (npz(a=b"not an array"), "damaged"),
        (b"", "not an .npz"),
        (A, "np.savez"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_npz_is_refused(cli, gemm, content, words):
    Path("in.npz").write_bytes(content)
    cli("run", gemm, "--inputs", "in.npz").refused("in.npz", words)


def test_outputs_destroy_nothing(cli, gemm, a, b, monkeypatch):
    np.savez("in.npz", a=a, b=b)
    Path("old.npz").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for name in ("in.npz", gemm):
        cli("run", gemm, "--inputs", "in.npz", "--outputs", name).refused("is also an input")
    cli("run", gemm, "--outputs", ".").refused("not a regular file")
    cli("run", gemm, "--outputs", "old.npz/r.npz").refused("r.npz: cannot be written")

    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    cli("run", gemm, "--outputs", "old.npz").refused("old.npz", "No space left")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
