"""Real servers on 127.0.0.1, for tests: sshd, TVM's RPC server and tracker, and `serve`.

Each is a context manager, to be wrapped in a fixture of whatever scope suits.
"""

import contextlib
import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tvm_acl.core.target import Target
from tvm_acl.core.tools import Tool
from tvm_acl.devices import qemu
from tvm_acl.devices.ssh import SSH

LOOPBACK = "127.0.0.1"


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def running(*command, **options):
    """A process with a group of its own, which ends with the block."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def _stock(module, state, **options):
    """What TVM's `Server` and `Tracker` start, less the second process and its import of TVM."""
    options = {"host": LOOPBACK, "port": free_port(), "port_end": 65536, "silent": True, **options}
    start = f"from tvm.rpc.{module} import {state}; state = {state}(**{options!r})"
    script = f"{start}; print(state.port, flush=True); state.thread.join()"
    with running(sys.executable, "-c", script) as process:
        yield f"{LOOPBACK}:{int(process.stdout.readline())}"


def stock_tracker(**options):
    """Yields HOST:PORT."""
    return _stock("tracker", "PopenTrackerServerState", **options)


def stock_server(key="", tracker=None):
    """Yields HOST:PORT."""
    tracker_address = tracker and (LOOPBACK, int(tracker.split(":")[1]))
    return _stock("server", "PopenRPCServerState", key=key, tracker_addr=tracker_address)


@dataclass
class Served:
    process: subprocess.Popen

    def await_event(self, event):
        for line in self.process.stdout:
            if (record := json.loads(line))["event"] == event:
                return record["detail"]
        raise AssertionError(f"serve ended before it {event} anything")


@contextlib.contextmanager
def served(tracker, key, *devices):
    """One `tvm-acl serve` for each device. Yields them once all are on offer."""
    script = "import typer; from tvm_acl.cli.serve import serve; typer.run(serve)"
    command = [sys.executable, "-c", script, "--json", "--tracker", tracker, "--key", key]
    command += ["--host", LOOPBACK, "--device"]
    with contextlib.ExitStack() as stack:
        lenders = [Served(stack.enter_context(running(*command, device))) for device in devices]
        for lender in lenders:
            lender.await_event("offered")
        yield lenders


@dataclass
class Board:
    """An sshd whose logins find an aarch64 machine: programs that `env` starts run under qemu."""

    folder: Path
    port: int
    process: subprocess.Popen

    spec = "ssh://board"
    """An alias in ssh's configuration, as are `stranger` (a wrong key) and `unvouched`."""

    @property
    def home(self):
        return self.folder / "home"

    @property
    def tmp(self):
        return self.folder / "tmp"

    @contextlib.contextmanager
    def program(self, name, script):
        """Replace one of the board's programs for a while."""
        path = self.folder / "overrides" / name
        _write_script(path, script)
        try:
            yield
        finally:
            path.unlink()


@contextlib.contextmanager
def sshd(folder, core="cortex-a76"):
    """Yields a Board. Meanwhile `ssh` reads a configuration in `folder`, not the user's."""
    daemon = shutil.which("sshd") or shutil.which("/usr/sbin/sshd")
    assert daemon, "sshd is missing; install it with: sudo apt-get install openssh-server"
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)  # its service would have made this
    for key in ("host_key", "user_key", "wrong_key"):
        keygen = Tool("ssh-keygen", "openssh-client", "make keys")
        keygen.run("-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    port = free_port()
    _furnish_board(folder, core)
    _configure_daemon(folder, port)
    _configure_client(folder, port)
    log = folder / "sshd.log"
    with (
        running(daemon, "-D", "-f", folder / "sshd_config", "-E", log) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        wait_until(lambda: process.poll() is not None or (log.exists() and log.read_text()))
        assert process.poll() is None, log.read_text()
        patch.setenv("PATH", str(folder / "client"), prepend=os.pathsep)
        yield Board(folder, port, process)


def _furnish_board(folder, core):
    for name in ("home", "tmp", "overrides"):
        (folder / name).mkdir()
    emulator = shlex.join(qemu.emulator(Target.parse(core)))
    _write_script(folder / "bin/uname", "echo aarch64")
    _write_script(folder / "bin/env", f'export "$1"; shift; exec {emulator} "$@"')
    # No Python and no compiler: only what a small board has.
    for name in ("sh", "getconf", "head", "mkdir", "mktemp", "mv", "rm", "tar"):
        (folder / "bin" / name).symlink_to(shutil.which(name))
    _write_script(
        folder / "login",
        f"""cd {shlex.quote(str(folder))}; unset XDG_CACHE_HOME
        export HOME="$PWD/home" TMPDIR="$PWD/tmp" PATH="$PWD/overrides:$PWD/bin"
        printf 'A login script that talks'; cd; exec sh -c "$SSH_ORIGINAL_COMMAND"
        """,
    )


def _configure_daemon(folder, port):
    (folder / "sshd_config").write_text(f"""
        ListenAddress {LOOPBACK}:{port}
        HostKey "{folder}/host_key"
        AuthorizedKeysFile "{folder}/user_key.pub"
        ForceCommand "{folder}/login"
        PidFile none
        StrictModes no
        PasswordAuthentication no
        KbdInteractiveAuthentication no
    """)


def _configure_client(folder, port):
    host_key = (folder / "host_key.pub").read_text()
    (folder / "known_hosts").write_text(f"[{LOOPBACK}]:{port} {host_key}")
    (folder / "ssh_config").write_text(f"""
        Host stranger
            IdentityFile "{folder}/wrong_key"
        Host unvouched
            UserKnownHostsFile /dev/null
        Host * !stranger
            IdentityFile "{folder}/user_key"
        Host *
            HostName {LOOPBACK}
            Port {port}
            User {getpass.getuser()}
            IdentitiesOnly yes
            IdentityAgent none
            KexAlgorithms curve25519-sha256
            UserKnownHostsFile "{folder}/known_hosts"
    """)
    ssh = shlex.join([SSH.path(), "-F", str(folder / "ssh_config")])
    _write_script(folder / "client/ssh", f'exec {ssh} "$@"')


def _write_script(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
