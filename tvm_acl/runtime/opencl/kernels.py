"""An OpenCL module's library: source for any device, and the launches that call it."""

import dataclasses
import json
from dataclasses import dataclass
from typing import NamedTuple

SUFFIX = ".json"


class Launch(NamedTuple):
    kernel: str
    groups: tuple[int, int, int]
    work_items: tuple[int, int, int]
    """In each group."""
    buffers: tuple[str, ...]
    """Each is "SPACE:NAME" for a constant, input or output, or else a key of `temporaries`."""


@dataclass(frozen=True)
class Kernels:
    source: str
    prepare: tuple[Launch, ...]
    run: tuple[Launch, ...]
    temporaries: dict[str, int]
    """The bytes of each."""

    def to_bytes(self) -> bytes:
        return json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Kernels":
        data = json.loads(content)
        prepare, run = (
            tuple(Launch(kernel, *map(tuple, rest)) for kernel, *rest in data[key])
            for key in ("prepare", "run")
        )
        return cls(data["source"], prepare, run, data["temporaries"])

    def size(self, space: str) -> int:
        return sum(size for key, size in self.temporaries.items() if key.startswith(f"{space}:"))
