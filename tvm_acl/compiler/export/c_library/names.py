"""Users' names as C identifiers. No other text of theirs reaches the generated code."""

import re
from collections.abc import Iterable

from tvm_acl.core.errors import brief, require

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_SYSTEM_HEADERS = """
    acc_prof aio aliases alloca ar argp argz arm_acle arm_bf16 arm_fp16 arm_neon arm_sme arm_sve
    assert backtrace byteswap cet complex cpio cpuid crypt ctype dirent dlfcn elf endian envz err
    errno error execinfo fcntl features fenv float fmtmsg fnmatch fstab fts ftw gconv gcov getopt
    glob grp gshadow iconv ifaddrs inttypes iso646 langinfo lastlog libgen libintl limits link
    locale malloc math mcheck memory mm3dnow mm_malloc mntent monetary mqueue netdb nl_types nss
    obstack omp openacc paths poll printf proc_service pthread pty pwd quadmath re_comp regex
    regexp resolv sched search semaphore setjmp sgtty shadow signal spawn stab stdalign stdarg
    stdatomic stdbit stdbool stdckdint stddef stdfix stdint stdio stdio_ext stdlib stdnoreturn
    string strings syscall sysexits syslimits syslog tar termio termios tgmath thread_db threads
    time ttyent uchar ucontext ulimit unistd unwind utime utmp utmpx values varargs wait wchar
    wctype wordexp
"""
_SYSTEM_LIBRARIES = """
    anl asan atomic c c_nonshared dl gcc gcc_eh gcc_s gomp hwasan lsan m mvec rt ssp ssp_nonshared
    tsan ubsan util
"""
_RESERVED = ("tvm_acl_pool", *_SYSTEM_HEADERS.split(), *_SYSTEM_LIBRARIES.split())
"""With -I and -L, NAME.h or libNAME.a would hide a file of glibc's or GCC's."""
_INTRINSICS = re.compile(r"\w*intrin")
"""The hundred headers of x86, such as immintrin.h."""


def checked_name(name: str) -> str:
    require(
        isinstance(name, str) and _IDENTIFIER.fullmatch(name),
        f"name {brief(name)} must be a C identifier of at most 100 characters, "
        f"such as {identifier(str(name))!r}",
    )
    require(
        name.lower() not in _RESERVED and not _INTRINSICS.fullmatch(name),
        f"name {name!r} would hide a system header or library; try {name + '_net'!r}",
    )
    return name


def library_names(texts: Iterable[str]) -> list[str]:
    """Distinct, and fit for `checked_name`."""
    names = (f"{x}_2" if _INTRINSICS.fullmatch(x) else x for x in map(identifier, texts))
    return identifiers([*_RESERVED, *names])[len(_RESERVED) :]


def identifier(text: str) -> str:
    cleaned = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:80]
    return cleaned if cleaned[:1].isalpha() else f"x{cleaned}"


def identifiers(texts: Iterable[str]) -> list[str]:
    """Distinct even in upper case, as macros have them."""
    names: dict[str, str] = {}
    for text in texts:
        name, number = identifier(text), 1
        while name.upper() in names:
            number += 1
            name = f"{identifier(text)}_{number}"
        names[name.upper()] = name
    return list(names.values())
