import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tvm_acl.core.errors import DeviceError, ToolError
from tvm_acl.core.tools import HOST_ARCH, Tool
from tvm_acl.devices import binaries
from tvm_acl.devices.address import open_link

READELF = Tool("readelf", "binutils", "read symbol versions")
# Those of Debian 10 and RHEL 8.
NEWEST = {"GLIBC": (2, 28), "GLIBCXX": (3, 4, 25), "CXXABI": (1, 3, 11), "GCC": (7, 0, 0)}


@pytest.mark.parametrize("arch", sorted({"aarch64", HOST_ARCH}))
def test_nothing_needs_more_than_glibc_2_28(arch):
    files = [*binaries.server_folder(arch).iterdir(), binaries.probe(arch)]
    needed = re.findall(r"Name: ([A-Z]+)_(\S+)", READELF.run("--version-info", "--wide", *files))
    assert "GLIBC" in dict(needed)
    for library, version in needed:
        assert tuple(map(int, version.split("."))) <= NEWEST[library], f"{library}_{version}"


def test_simultaneous_builds_leave_one_whole_server(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path))
    with ThreadPoolExecutor(2) as pool:
        (folder,) = set(pool.map(binaries.server_folder, [HOST_ARCH] * 2))
    assert len(list(folder.iterdir())) == 3
    assert not list(folder.parent.glob(".*"))
    monkeypatch.setenv("PATH", "")  # no compiler from here on
    with open_link("local") as link:
        assert link.machine.arch == HOST_ARCH


def test_files_that_are_lost_are_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path))
    binaries.server_folder(HOST_ARCH), binaries.probe(HOST_ARCH)
    for path in list(tmp_path.glob("devices/*/*")):
        path.unlink()
    assert binaries.probe(HOST_ARCH).is_file()
    (binaries.server_folder(HOST_ARCH) / "libtvm_ffi.so").write_bytes(b"")
    with open_link("local") as link:
        assert link.machine.arch == HOST_ARCH


def test_a_server_with_a_noexec_tmpdir_is_told_so():
    said = "Error caught from RPC call: /tmp/x.so: failed to map segment from shared object"
    with (
        open_link("local") as link,
        pytest.raises(DeviceError, match=r"TMPDIR.*noexec"),
        link.watch(),
    ):
        raise RuntimeError(said)


def test_wheels_that_cannot_be_had_are_named(tmp_path, monkeypatch):
    for name, value in {"TVM_ACL_CACHE": tmp_path, "PIP_FIND_LINKS": tmp_path}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    (foreign,) = set(binaries.ARCHITECTURES) - {HOST_ARCH}
    with pytest.raises(ToolError, match=r"apache-tvm==.*PIP_FIND_LINKS"):
        binaries.runtime_folder(foreign)
    assert not list((tmp_path / "devices").iterdir())


@pytest.mark.parametrize(
    ("spec", "package"), [("qemu", "qemu-user"), ("ssh://127.0.0.1", "openssh-client")]
)
def test_a_missing_program_names_its_package(spec, package, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(ToolError, match=f"apt-get install {package}"):
        open_link(spec)
