"""Access windows: what a kernel touches around each step, and the padding that this needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tvm_acl.core.errors import ValidationError
from tvm_acl.core.tensor_info import Padding, TensorInfo
from tvm_acl.core.window import Dimension, Window


class Span(NamedTuple):
    """Along one tensor axis, a step at `p` touches `size` elements from `p * scale + offset`."""

    follows: int
    """The window dimension that gives `p`."""
    offset: int
    size: int
    scale: float = 1

    def at(self, position: int) -> tuple[int, int]:
        first = math.floor(position * self.scale) + self.offset
        return first, first + self.size

    def over(self, window: Window) -> tuple[int, int]:
        start, end, step = window[self.follows]
        return self.at(start)[0], self.at(end - step)[1]


@dataclass(frozen=True)
class AccessWindow:
    """The elements of one tensor that each step of a window reads or writes."""

    x: Span
    y: Span

    @classmethod
    def rectangle(
        cls, x: int, y: int, width: int, height: int, scale_x: float = 1, scale_y: float = 1
    ) -> "AccessWindow":
        return cls(Span(0, x, width, scale_x), Span(1, y, height, scale_y))

    @classmethod
    def horizontal(cls, x: int, width: int, scale_x: float = 1) -> "AccessWindow":
        return cls.rectangle(x, 0, width, 1, scale_x)

    @classmethod
    def transpose(
        cls, x: int, y: int, width: int, height: int, scale_x: float = 1, scale_y: float = 1
    ) -> "AccessWindow":
        """A rectangle whose x follows the window's y, and whose y follows its x."""
        return cls(Span(1, x, width, scale_x), Span(0, y, height, scale_y))

    @classmethod
    def static(cls, x0: int, y0: int, x1: int, y1: int) -> "AccessWindow":
        """The same region at every step."""
        return cls.rectangle(x0, y0, x1 - x0, y1 - y0, 0, 0)

    def padding(self, info: TensorInfo, window: Window) -> Padding:
        """The padding that keeps every step of `window` inside the tensor's allocation."""
        height, width = (1, *info.shape)[-2:]
        (left, right), (top, bottom) = self.x.over(window), self.y.over(window)
        return Padding(max(0, -top), max(0, right - width), max(0, bottom - height), max(0, -left))

    def shrink(self, info: TensorInfo, window: Window) -> Window:
        """The steps of `window` that stay inside the padding that the tensor already has."""
        height, width = (1, *info.shape)[-2:]
        top, right, bottom, left = info.padding
        for span, low, high in ((self.x, -left, width + right), (self.y, -top, height + bottom)):
            first, last = span.over(window)
            if low <= first and last <= high:
                continue
            if span.scale == 0:
                return Window([(0, 0, 1)] * len(window))
            start, end, step = window[span.follows]
            while start < end and span.at(start)[0] < low:
                start += step
            while start < end and span.at(end - step)[1] > high:
                end -= step
            window = window.replace(span.follows, Dimension(start, end, step))
        return window


Accesses = Mapping[str, tuple[TensorInfo, AccessWindow]]


def update_window_and_padding(
    window: Window, accesses: Accesses
) -> tuple[Window, dict[str, TensorInfo]]:
    """Shrink the window to fit the non-resizable tensors, then pad the others to fit the window."""
    for info, access in accesses.values():
        if not info.resizable:
            window = access.shrink(info, window)
    return window, {
        name: info.extend_padding(access.padding(info, window)) if info.resizable else info
        for name, (info, access) in accesses.items()
    }


def pad_for(window: Window, accesses: Accesses) -> dict[str, TensorInfo]:
    """The tensors with the padding that the whole window needs; a kernel accepts no less."""
    for name, (info, access) in accesses.items():
        if not info.resizable and access.shrink(info, window) != window:
            raise ValidationError(
                f"Insufficient Padding! {name} is not resizable, and has padding "
                f"{tuple(info.padding)} where {tuple(access.padding(info, window))} is needed"
            )
    return update_window_and_padding(window, accesses)[1]
