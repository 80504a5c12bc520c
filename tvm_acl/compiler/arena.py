"""Laying buffers out in one piece of memory, so that those never live together can share it."""

import itertools
import random
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple, TypeVar

from tvm_acl.core.arithmetic import round_up
from tvm_acl.core.graph import Graph
from tvm_acl.core.tensor_info import ALIGNMENT

Key = TypeVar("Key", bound=Hashable)

_ATTEMPTS = 100
_CROWD = 256
"""With this many buffers live at once, searching for gaps among them would take too long."""


class Lifetime(NamedTuple):
    size: int
    first: int
    last: int
    """Inclusive."""


def lay_out(buffers: Mapping[Key, Lifetime]) -> dict[Key, int]:
    """Offsets. Crowds, such as a large model's packed weights, are stacked above the rest."""
    sizes = {key: round_up(life.size, ALIGNMENT) for key, life in buffers.items()}
    rivals = _rivals(buffers)
    offsets = _search({key: x for key, x in buffers.items() if key in rivals}, sizes, rivals)
    top = max((offset + sizes[key] for key, offset in offsets.items()), default=0)
    for key in buffers:
        if key not in rivals:
            offsets[key], top = top, top + sizes[key]
    return offsets


def _rivals(buffers: Mapping[Key, Lifetime]) -> dict[Key, list[Key]]:
    """For each buffer that is in no crowd, those that live at the same time."""
    rivals: dict[Key, list[Key]] = {}
    live: list[Key] = []
    for key in sorted(buffers, key=lambda key: buffers[key].first):
        live = [other for other in live if buffers[other].last >= buffers[key].first]
        rivals[key] = list(live)
        for other in live:
            rivals[other].append(key)
        live.append(key)
        if len(live) == _CROWD:
            for crowded in live:
                del rivals[crowded]
            live = []
    return rivals


def _search(
    buffers: Mapping[Key, Lifetime], sizes: Mapping[Key, int], rivals: Mapping[Key, list[Key]]
) -> dict[Key, int]:
    """Offsets, from placing the buffers in turn, the largest first.

    While that takes more than the buffers that live together do, one of those that stick out goes
    to the front of the order, and all are placed again.
    """
    least = _peak([life._replace(size=sizes[key]) for key, life in buffers.items()])
    order, chooser = sorted(buffers, key=lambda key: -sizes[key]), random.Random(0)
    tried = []
    for _ in range(_ATTEMPTS):
        offsets = _place(order, sizes, rivals)
        ends = {key: offset + sizes[key] for key, offset in offsets.items()}
        tried.append((max(ends.values(), default=0), offsets))
        if not (excess := [key for key, end in ends.items() if end > least]):
            break
        order.insert(0, order.pop(order.index(chooser.choice(excess))))
    return min(tried, key=lambda attempt: attempt[0])[1]


def largest_live_set(graph: Graph) -> int:
    """The most bytes of activations that any one node needs to exist, the caller's among them."""
    spans = {name: Lifetime(info.total_size, 0, 0) for name, info in graph.inputs.items()}
    for time, node in enumerate(graph.nodes):
        for name in spans.keys() & node.inputs.values():
            spans[name] = spans[name]._replace(last=time)
        for key, name in node.outputs.items():
            last = len(graph.nodes) if name in graph.outputs else time
            spans[name] = Lifetime(node.op.outputs[key].total_size, time, last)
    return _peak(spans.values())


def _place(
    order: list[Key], sizes: Mapping[Key, int], rivals: Mapping[Key, list[Key]]
) -> dict[Key, int]:
    """Each in the lowest gap that stays free while it lives."""
    offsets: dict[Key, int] = {}
    for key in order:
        offset = 0
        for start, size in sorted((offsets[x], sizes[x]) for x in rivals[key] if x in offsets):
            if offset + sizes[key] <= start:
                break
            offset = max(offset, start + size)
        offsets[key] = offset
    return offsets


def _peak(lives: Collection[Lifetime]) -> int:
    births = [(life.first, life.size) for life in lives]
    deaths = [(life.last + 1, -life.size) for life in lives]
    return max(itertools.accumulate(change for _, change in sorted(births + deaths)), default=0)
