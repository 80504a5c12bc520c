"""Asking a server what it runs on, whether it is ours or TVM's stock one."""

import ctypes

import tvm
import tvm_ffi
from tvm import rpc

from tvm_acl.core.errors import DeviceError, ToolError
from tvm_acl.core.tools import HOST_ARCH
from tvm_acl.devices import binaries
from tvm_acl.devices.machine import Report
from tvm_acl.devices.session import remote_message


def examine(name: str, session: rpc.RPCSession) -> Report:
    try:
        describe = session.get_function("tvm_acl.describe")
    except AttributeError:
        describe = _load_probe(name, session)["describe"]
    report = Report.parse(describe().decode(errors="replace"))
    # A server does not tell TVM's version, but another tvm-ffi means other pins than ours.
    if report.ffi_version != _ffi_version():
        age = "older" if report.ffi_version < _ffi_version() else "newer"
        raise mismatch(name, f"its tvm-ffi is {age}")
    return report


def mismatch(name: str, evidence: str) -> DeviceError:
    pins = " ".join(binaries.pins())
    return DeviceError(f"{name} has a TVM version mismatch: it needs {pins}, but {evidence}")


def _ffi_version() -> tuple[int, ...]:
    """The library's own number, which can be ahead of its package's."""
    version = (ctypes.c_uint32 * 3)()
    tvm_ffi.LIB.TVMFFIGetVersion(version)
    return tuple(version)


def _load_probe(name: str, session: rpc.RPCSession) -> tvm.runtime.Module:
    """The probe that loads tells the architecture."""
    missing_tool, complaint = None, ""
    for arch in sorted(binaries.ARCHITECTURES, key=lambda arch: arch != HOST_ARCH):
        try:
            session.upload(str(binaries.probe(arch)), f"tvm-acl-probe-{arch}.so")
            return session.load_module(f"tvm-acl-probe-{arch}.so")
        except ToolError as error:
            missing_tool = error
        except RuntimeError as error:
            complaint = remote_message(error)
            if not complaint:
                raise
            if "wrong ELF class" in complaint:
                raise DeviceError(f"{name} runs a 32-bit OS; tvm-acl needs a 64-bit one") from None
            if "noexec" in complaint:
                raise DeviceError(f"{name}: {complaint}") from None
            if "TVMFFI" in complaint:
                raise mismatch(name, "it lacks tvm-ffi") from None
    raise missing_tool or DeviceError(f"{name} is neither aarch64 nor x86-64 Linux: {complaint}")
