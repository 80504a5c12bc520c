"""The on-disk cache of compiled code."""

import contextlib
import hashlib
import os
from collections.abc import Callable

from tvm_acl.core.files import cache_dir, write_atomically
from tvm_acl.runtime import cache

_DIGEST_SIZE = hashlib.sha256().digest_size


class Store:
    """The files of one build. One that is damaged, or cannot be written, is only a miss."""

    def __init__(self, key: str, kind: str = "modules") -> None:
        self.key = key
        self._files: dict[str, bytes] = {}
        self._folder = cache_dir(kind, key)

    def find(self, name: str) -> bytes | None:
        if name not in self._files:
            with contextlib.suppress(OSError):
                stored = (self._folder / name).read_bytes()
                content, digest = stored[:-_DIGEST_SIZE], stored[-_DIGEST_SIZE:]
                if hashlib.sha256(content).digest() == digest:
                    self._files[name] = content
                    os.utime(self._folder)  # trimming spares what was used last
        return self._files.get(name)

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def put(self, name: str, content: bytes) -> bytes:
        self._files[name] = content
        with contextlib.suppress(OSError):
            write_atomically(self._folder / name, content + hashlib.sha256(content).digest())
            cache.count_write(len(content) + _DIGEST_SIZE)
        return content

    def get(self, name: str, make: Callable[[], bytes]) -> bytes:
        return self._files[name] if self.has(name) else self.put(name, make())
