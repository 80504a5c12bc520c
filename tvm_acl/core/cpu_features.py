"""The optional instructions that our code can use, by LLVM's names."""

import functools
import re
from pathlib import Path

from tvm_acl.core.tools import HOST_ARCH

LINUX_NAMES = {
    "aarch64": {"neon": "asimd", "dotprod": "asimddp", "fullfp16": "asimdhp", "i8mm": "i8mm"},
    "x86_64": {
        "sse4.2": "sse4_2",
        "avx": "avx",
        "avx2": "avx2",
        "fma": "fma",
        "f16c": "f16c",
        "bmi": "bmi1",
        "bmi2": "bmi2",
        "avxvnni": "avx_vnni",
        "avx512f": "avx512f",
        "avx512bw": "avx512bw",
        "avx512dq": "avx512dq",
        "avx512vl": "avx512vl",
        "avx512vnni": "avx512_vnni",
    },
}
"""For each architecture, every feature that a module may require, and its /proc/cpuinfo flag."""

HWCAPS = {"neon": (1, 1), "fullfp16": (1, 10), "dotprod": (1, 20), "i8mm": (2, 13)}
"""On aarch64 Linux: which of AT_HWCAP and AT_HWCAP2 reports a feature, and in which bit."""


def from_cpuinfo(arch: str, cpuinfo: str) -> frozenset[str]:
    """The features that every CPU in the text of /proc/cpuinfo has."""
    lines = re.findall(r"^(?:flags|Features)\s*:(.*)$", cpuinfo, re.MULTILINE)
    return frozenset(
        feature
        for feature, flag in LINUX_NAMES.get(arch, {}).items()
        if lines and all(flag in line.split() for line in lines)
    )


@functools.cache
def host_features() -> frozenset[str]:
    cpuinfo = Path("/proc/cpuinfo")
    found = from_cpuinfo(HOST_ARCH, cpuinfo.read_text() if cpuinfo.exists() else "")
    return found | {"neon"} if HOST_ARCH == "aarch64" else found
