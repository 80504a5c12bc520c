"""External programs: finding them, running them, and naming the package when one is missing."""

import platform
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tvm_acl.core.errors import ToolError

HOST_ARCH = {"arm64": "aarch64", "amd64": "x86_64"}.get(
    platform.machine().lower(), platform.machine()
)


@dataclass(frozen=True)
class Tool:
    program: str
    package: str
    """What to install, on Debian and Ubuntu."""
    purpose: str

    def find(self) -> str | None:
        return shutil.which(self.program)

    def path(self) -> str:
        found = self.find()
        if found is None:
            raise ToolError(
                f"{self.program} is needed to {self.purpose}, and is not on PATH; "
                f"install it with: sudo apt-get install {self.package}"
            )
        return found

    def run(self, *arguments: str | Path, stdin: str = "", cwd: Path | None = None) -> str:
        """Run the program, never through a shell, and return what it printed."""
        done = subprocess.run(
            [self.path(), *map(str, arguments)],
            input=stdin,
            cwd=cwd,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode:
            raise ToolError(
                f"{self.program} failed with status {done.returncode}:\n{done.stderr[-2000:]}"
            )
        return done.stdout


QEMU = Tool("qemu-aarch64", "qemu-user", "run aarch64 code on the emulated device")


def c_compiler(arch: str) -> Tool:
    if arch == HOST_ARCH:
        return Tool("cc", "gcc libc6-dev", "build libraries for this machine")
    debian = {"aarch64": "arm64", "x86_64": "amd64"}[arch]
    packages = f"gcc-{arch.replace('_', '-')}-linux-gnu libc6-dev-{debian}-cross"
    return Tool(f"{arch}-linux-gnu-gcc", packages, f"link {arch} code")


def cxx_compiler(arch: str) -> Tool:
    if arch == HOST_ARCH:
        return Tool("c++", "g++", "compile C++ for this machine")
    package = f"g++-{arch.replace('_', '-')}-linux-gnu"
    return Tool(f"{arch}-linux-gnu-g++", package, f"compile C++ for {arch}")


def archiver(arch: str) -> Tool:
    if arch == HOST_ARCH:
        return Tool("ar", "binutils", "make static libraries")
    package = f"binutils-{arch.replace('_', '-')}-linux-gnu"
    return Tool(f"{arch}-linux-gnu-ar", package, f"make {arch} static libraries")
