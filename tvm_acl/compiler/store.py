"""The on-disk cache of compiled code."""

import contextlib
import hashlib
from collections.abc import Callable

from tvm_acl.core.files import cache_dir, write_atomically

_DIGEST_SIZE = hashlib.sha256().digest_size


class Store:
    """The files of one build. One that is damaged, or cannot be written, is only a miss."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._files: dict[str, bytes] = {}
        self._folder = cache_dir("modules", key)

    def has(self, name: str) -> bool:
        if name not in self._files:
            with contextlib.suppress(OSError):
                stored = (self._folder / name).read_bytes()
                content, digest = stored[:-_DIGEST_SIZE], stored[-_DIGEST_SIZE:]
                if hashlib.sha256(content).digest() == digest:
                    self._files[name] = content
        return name in self._files

    def get(self, name: str, make: Callable[[], bytes]) -> bytes:
        if not self.has(name):
            content = self._files[name] = make()
            with contextlib.suppress(OSError):
                write_atomically(self._folder / name, content + hashlib.sha256(content).digest())
        return self._files[name]
