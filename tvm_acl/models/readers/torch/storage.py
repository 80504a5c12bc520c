"""Tensors that share memory, and writes to them, as values that never change."""

import math
from collections.abc import Callable

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.readers.common.movement import reshape
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.values import Value, shape_of

View = Callable[[Value], Value]


class Held:
    """What a tensor holds now. A view is taken again after each write to any that shares it.

    value: None for a result that we do not compute, such as a pooling's indices.
    """

    def __init__(self, value: Value | None, base: "tuple[Held, View] | None" = None) -> None:
        self._value, self._base = value, base
        self._root: Held = self if base is None else base[0]._root
        self.writes: int = 0 if base is None else self._root.writes
        """How many of the writes to its memory the value reflects."""

    @property
    def is_computed(self) -> bool:
        return self._value is not None

    def read(self) -> Value:
        if self._base and self.writes != self._root.writes:
            base, view = self._base
            self._value, self.writes = view(base.read()), self._root.writes
        if self._value is None:
            raise ValidationError("it reads indices or statistics that are not computed")
        return self._value

    def write(self, emit: Emitter, value: Value) -> None:
        if self._base:
            base, view = self._base
            base.write(emit, overwritten(emit, base.read(), view, value))
        else:
            self.writes += 1
        self._value, self.writes = value, self._root.writes


def overwritten(emit: Emitter, whole: Value, view: View, part: Value) -> Value:
    """`whole`, with `part` in the place of `view(whole)`."""
    shape = shape_of(whole)
    size = math.prod(shape)
    emit.reserve([2, size], "int32")
    every = np.arange(size, dtype="int32")
    places = view(every.reshape(shape)).ravel()
    if np.array_equal(places, every):
        return reshape(emit, part, shape)
    if not places.size:
        return whole
    sources = np.full(size, -1, "int32")
    sources[places] = np.arange(places.size)
    sources = sources.reshape(shape)
    moved = emit(R.take, reshape(emit, part, [-1]), sources.clip(0), axis=0, mode="clip")
    return moved if places.size == size else emit(R.where, sources >= 0, moved, whole)
