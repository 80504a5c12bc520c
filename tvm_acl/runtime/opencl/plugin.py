"""Building plugin.c, on first use."""

import hashlib
import tempfile
from pathlib import Path

import tvm_ffi
from tvm_ffi import libinfo

from tvm_acl.core.tools import c_compiler
from tvm_acl.runtime.store import Store

_SOURCES = [Path(__file__).with_name(name) for name in ("plugin.c", "api.h")]
# With no C library named, it binds to whichever the process has.
_FLAGS = ("-O2", "-s", "-shared", "-fPIC", "-nostdlib", "-fno-stack-protector", "-Wl,-z,nodelete")


def plugin_library(arch: str) -> bytes:
    """A TVM module for a machine of `arch`."""

    def compile_it() -> bytes:
        includes = [f"-I{libinfo.find_include_path()}", f"-I{libinfo.find_dlpack_include_path()}"]
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "plugin.so")
            c_compiler(arch).run(*_FLAGS, *includes, _SOURCES[0], "-o", output)
            return output.read_bytes()

    facts = [*(path.read_text() for path in _SOURCES), *_FLAGS, tvm_ffi.__version__]
    digest = hashlib.sha256("\0".join(facts).encode()).hexdigest()[:16]
    return Store(digest, "opencl").get(f"plugin-{arch}.so", compile_it)
