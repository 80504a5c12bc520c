"""Our server on another machine, started and spoken to through ssh."""

import contextlib
import io
import math
import re
import shlex
import tarfile

from tvm_acl.core.errors import DeviceError
from tvm_acl.core.tools import Tool
from tvm_acl.devices import binaries
from tvm_acl.devices.channel import SILENCE_SECONDS, ProcessChannel
from tvm_acl.devices.spec import Address

SSH = Tool("ssh", "openssh-client", "reach a board")

_OPTIONS = (
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "RemoteCommand=none",
    "RequestTTY=no",
    "ServerAliveCountMax=3",
    f"ServerAliveInterval={SILENCE_SECONDS // 4}",
)
_SSH_FAILED, _CANNOT_EXECUTE = 255, (126, 127)
_FAILURES = {
    "Host key verification failed": "has an unknown or changed host key (log in once with ssh)",
    "Permission denied|Too many authentication": "refused the login (it needs a key: ssh-copy-id)",
    "connect to host|Could not resolve|banner exchange": "cannot be reached",
}

# The scripts hold nothing that a user wrote. They pass through the login shell, which may be csh
# or fish, so they have no single quote, backslash or exclamation mark, and are sent as one line.
_LOCATE = """
    arch=$(uname -m); bits=$(getconf LONG_BIT 2>/dev/null);
    cache="${{XDG_CACHE_HOME:-$HOME/.cache}}/tvm-acl"; name="{name}"; folder="$cache/$name";
"""
# The server is the archive's last file, so it shows that the others are whole.
_INSTALL = """
    (mkdir -p "$cache" && draft=$(mktemp -d "$cache/.XXXXXX") || exit;
     discard() {{ rm -rf "$draft"; }}; trap discard EXIT; trap exit HUP PIPE TERM;
     head -c {size} | tar -xmf - -C "$draft" && test -x "$draft/$name/{server}" || exit;
     mkdir -p "$folder" && mv -f "$draft/$name"/* "$folder") || exit;
"""
_RUN = """
    for file in {files}; do
      test -s "$folder/$file" || {{ echo "no server for arch=$arch bits=$bits" >&2; exit 1; }};
    done;
    exec env LD_LIBRARY_PATH="$folder${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}" "$folder/{server}"
"""


class _SshChannel(ProcessChannel):
    def __init__(self, address: Address, timeout: float, script: str, size: int = 0) -> None:
        script = script.format(
            name=binaries.server_name("$arch"),
            server=binaries.SERVER,
            files=" ".join(binaries.SERVER_FILES),
            size=size,
        )
        command = [SSH.path(), f"-oConnectTimeout={math.ceil(timeout)}"]
        command += [f"-o{option}" for option in _OPTIONS]
        command += ["-l", address.user] if address.user else []
        command += ["-p", str(address.port)] if address.port else []
        remote = shlex.join(["exec", "sh", "-c", " ".join(script.split())])
        super().__init__([*command, "--", address.host, remote])

    def _explain(self, status: int) -> str:
        if status == _SSH_FAILED:
            known = (what for sign, what in _FAILURES.items() if re.search(sign, self.last_words))
            return next(known, "dropped the link")
        if status in _CANNOT_EXECUTE or "GLIBC" in self.last_words:
            return "cannot run the server, which needs 64-bit Linux with glibc 2.28 and libstdc++"
        return super()._explain(status)


def start(address: Address, timeout: float) -> ProcessChannel:
    """One login if the board has the server, and a second to copy it over if not."""
    channel = _SshChannel(address, timeout, _LOCATE + _RUN)
    try:
        return channel.await_server(str(address), timeout)
    except DeviceError:
        missing = re.search(r"no server for arch=(\S*) bits=(\d*)", channel.last_words)
        if not missing:
            raise
    arch, bits = missing.groups()
    if bits == "32" or re.fullmatch(r"armv\d\w*|i\d86", arch):
        raise DeviceError(f"{address} runs a 32-bit OS ({arch}); tvm-acl needs a 64-bit one")
    if arch not in binaries.ARCHITECTURES:
        raise DeviceError(f"{address} is {arch}; only aarch64 and x86-64 work")
    return _install(address, timeout, _archive(arch))


def _install(address: Address, timeout: float, archive: bytes) -> ProcessChannel:
    channel = _SshChannel(address, timeout, _LOCATE + _INSTALL + _RUN, len(archive))
    channel.socket.settimeout(timeout)  # for each piece: a slow line is no fault
    unsent = memoryview(archive)
    with contextlib.suppress(OSError):  # await_server says what went wrong
        while unsent:
            unsent = unsent[channel.socket.send(unsent) :]
    return channel.await_server(str(address), timeout)


def _archive(arch: str) -> bytes:
    folder, buffer = binaries.server_folder(arch), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path in map(folder.joinpath, binaries.SERVER_FILES):
            entry = tarfile.TarInfo(f"{folder.name}/{path.name}")
            entry.size, entry.mode = path.stat().st_size, 0o755
            with path.open("rb") as content:
                archive.addfile(entry, content)
    return buffer.getvalue()
