"""Laying buffers out in one piece of memory, so that those never live together can share it."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from tvm_acl.core.arithmetic import round_up
from tvm_acl.core.graph import Graph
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


def largest_live_set(graph: Graph) -> int:
    """The most bytes of activations that any one node needs to exist, the caller's among them."""
    spans = {name: Lifetime(info.total_size, 0, 0) for name, info in graph.inputs.items()}
    for time, node in enumerate(graph.nodes):
        for name in spans.keys() & node.inputs.values():
            spans[name] = spans[name]._replace(last=time)
        last = len(graph.nodes) if node.output in graph.outputs else time
        spans[node.output] = Lifetime(node.op.dst.total_size, time, last)
    return max(
        sum(size for size, first, last in spans.values() if first <= time <= last)
        for time in range(len(graph.nodes))
    )
