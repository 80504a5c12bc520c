"""Writing files so that nothing is lost, and where the cache lives."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import platformdirs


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


def cache_dir(*parts: str) -> Path:
    """A folder under the user's cache, or under `TVM_ACL_CACHE`. It may not exist yet."""
    root = os.environ.get("TVM_ACL_CACHE") or platformdirs.user_cache_dir("tvm-acl")
    return Path(root, *parts).absolute()
