"""Laying buffers out in one piece of memory, so that those never live together can share it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from tvm_acl.core.arithmetic import round_up
from tvm_acl.core.tensor_info import ALIGNMENT

Key = TypeVar("Key", bound=Hashable)


class Lifetime(NamedTuple):
    size: int
    first: int
    last: int
    """Inclusive."""


def lay_out(buffers: Mapping[Key, Lifetime]) -> dict[Key, int]:
    """Offsets: the largest buffer first, each in the lowest gap that stays free while it lives."""
    offsets: dict[Key, int] = {}
    for key, (size, first, last) in sorted(buffers.items(), key=lambda item: -item[1].size):
        taken = sorted(
            (offset, offset + buffers[other].size)
            for other, offset in offsets.items()
            if buffers[other].first <= last and first <= buffers[other].last
        )
        offset = 0
        for start, end in taken:
            if offset + size <= start:
                break
            offset = max(offset, round_up(end, ALIGNMENT))
        offsets[key] = offset
    return offsets
