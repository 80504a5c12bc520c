"""Installed copies, away from the checkout; and the script that sets a machine up."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
WORKLOAD = ROOT / "tests/data/formats/workload-1.json"
PIP = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files(package):
    """With links followed."""
    return {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if "__pycache__" not in folder and not name.startswith(".")
    }


def check_runs(*command, device, **options):
    (report,) = json.loads(call(*command, "run", WORKLOAD, *device, "--check", "--json", **options))
    assert report["correct"]
    return report


@pytest.fixture
def source(tmp_path):
    """Building leaves files behind, so it is done in a copy."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "shared")
    return shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)


def test_a_wheel_works_outside_the_checkout(source, tmp_path):
    site = tmp_path / "site"
    call(sys.executable, *PIP, "--no-deps", "--no-compile", "--target", site, source)
    assert {x.name for x in site.iterdir() if x.suffix != ".dist-info"} == {"bin", "tvm_acl"}
    assert files(site / "tvm_acl") == files(source / "tvm_acl")
    shutil.rmtree(source)

    # With -S the dependencies are found, but not the hook that leads to the checkout.
    folders = (str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)}
    command = sys.executable, "-S", site / "bin/tvm-acl"
    device = "--target", "aarch64", "--device", "qemu"
    assert check_runs(*command, device=device, cwd=tmp_path, env=environment)["emulated"]


@pytest.mark.sweep
def test_pip_installs_from_git(source, tmp_path):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        call(*git, *arguments)
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    call(tmp_path / "venv/bin/python", *PIP, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    environment = os.environ | {"TVM_ACL_CACHE": str(tmp_path / "cache")}
    command, device = tmp_path / "venv/bin/tvm-acl", ("--target", "aarch64", "--device", "qemu")
    assert check_runs(command, device=device, cwd=tmp_path, env=environment)["emulated"]


def test_the_host_needs_no_c_compiler(tmp_path):
    environment = os.environ | {"PATH": str(tmp_path), "TVM_ACL_CACHE": str(tmp_path)}
    command = sys.executable, "-m", "tvm_acl"
    report = check_runs(*command, device=("--threads", "2"), cwd=ROOT, env=environment)
    assert report["device"] == "local"
    assert not list(tmp_path.rglob("*.so"))


class Machine:
    """The setup script among stand-ins for apt, sudo and Python, which note what they are asked."""

    def __init__(self, folder, arch, lacking):
        self.folder, self.log = folder, folder / "log"
        shutil.copytree(ROOT / "scripts", folder / "scripts")
        shutil.copy(ROOT / "pyproject.toml", folder)
        (folder / "bin").mkdir()
        for name in ("cat", "cp", "dirname", "grep", "mkdir", "seq"):
            (folder / "bin" / name).symlink_to(shutil.which(name))
        for name, body in {
            "id": "echo 1000",
            "uname": f"echo {arch}",
            "sudo": f'echo "$*" >>"{self.log}"',
            "apt-get": "exit 1",
            "apt-cache": '[ "$2" = llvm-19 ] && echo "Candidate: (none)" || echo "Candidate: 1"',
            "dpkg-query": f'case " {lacking} " in *" $3 "*) exit 1;; esac; echo installed',
            "python3": f"""case $2 in
                venv) mkdir -p .venv/bin; cp "$0" .venv/bin/python; cp "$0" .venv/bin/tvm-acl;;
                pip) echo "$*" >>"{self.log}";;
                esac""",
        }.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
            (folder / "bin" / name).chmod(0o755)

    def set_up(self, mode):
        """What it said, and what it did."""
        self.log.write_text("")
        command, environment = (
            [self.folder / "scripts/setup.sh", mode],
            {"PATH": self.folder / "bin"},
        )
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stderr, self.log.read_text()


@pytest.mark.parametrize(
    ("arch", "mode", "expected"),
    [
        ("x86_64", "run", "qemu-user gcc-aarch64-linux-gnu"),
        ("aarch64", "run", "qemu-user"),
        ("aarch64", "dev", "qemu-user openssh-server llvm-20"),
    ],
)
def test_setup_announces_and_installs_only_what_is_missing(tmp_path, arch, mode, expected):
    lacking = "qemu-user gcc-aarch64-linux-gnu openssh-server llvm-19"
    said, done = Machine(tmp_path, arch, lacking).set_up(mode)
    assert f"will be installed: {expected.replace('20', '19')}\n" in said
    before, _, installing = done.partition("apt-get install")
    assert installing.splitlines()[0].endswith(f"=300 {expected}")
    assert ("touch /etc/ssh/sshd_not_to_be_run" in before) == (mode == "dev")


def test_setup_installs_the_project_again_only_when_it_changes(tmp_path):
    machine = Machine(tmp_path, "x86_64", lacking="")
    assert machine.set_up("run")[1].endswith("--editable .\n")
    assert machine.set_up("dev")[1].endswith("--editable .[dev]\n")
    assert machine.set_up("run") == machine.set_up("dev") == ("", "")
    (tmp_path / "pyproject.toml").write_text("changed")
    assert machine.set_up("dev")[1].endswith("--editable .[dev]\n")
