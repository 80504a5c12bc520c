"""Writing files so that nothing is lost, and where the cache lives."""

import contextlib
import ctypes
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import platformdirs

_CLOSE_ON_EXEC = 1


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a fresh name beside `path`. If the block succeeds, that file becomes `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextlib.contextmanager
def file_in_memory() -> Iterator[Path]:
    """An empty file on no disk, so that neither a full one nor a mount's options can matter."""
    # Not every build of Python has os.memfd_create.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"tvm-acl", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def cache_dir(*parts: str) -> Path:
    """A folder under the user's cache, or under `TVM_ACL_CACHE`. It may not exist yet."""
    root = os.environ.get("TVM_ACL_CACHE") or platformdirs.user_cache_dir("tvm-acl")
    return Path(root, *parts).absolute()
