"""Sequences and optional values, which exist only while the model is read."""

import numpy as np
import onnx

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.onnx.node import reads
from tvm_acl.models.readers.values import Value, integers, rank_of

Tensors = tuple[Value, ...]
_WITHIN = "Not as the model's inputs or outputs."


@reads("SequenceConstruct", "SequenceEmpty", limits=_WITHIN)
def construct(emit: Emitter, *tensors: Value, dtype: int = 0) -> Tensors:
    return tensors


@reads("SequenceLength", limits=_WITHIN)
def length(emit: Emitter, sequence: Tensors) -> Value:
    return np.array(len(_checked(sequence)), "int64")


@reads("SequenceAt", limits=_WITHIN)
def at(emit: Emitter, sequence: Tensors, position: Value) -> Value:
    return sequence[_place(sequence, position)]


@reads("SequenceInsert", limits=_WITHIN)
def insert(emit: Emitter, sequence: Tensors, x: Value, position: Value | None = None) -> Tensors:
    place = len(_checked(sequence)) if position is None else _place(sequence, position, spare=1)
    return (*sequence[:place], x, *sequence[place:])


@reads("SequenceErase", limits=_WITHIN)
def erase(emit: Emitter, sequence: Tensors, position: Value | None = None) -> Tensors:
    place = _place(sequence, np.array(-1) if position is None else position)
    return (*sequence[:place], *sequence[place + 1 :])


@reads("SplitToSequence", limits=_WITHIN)
def split(
    emit: Emitter, x: Value, sizes: Value | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensors:
    if sizes is None and not keepdims:
        return tuple(movement.unstack(emit, x, axis))
    lengths = [1] if sizes is None else integers(sizes, "split")
    if sizes is None or rank_of(sizes) == 0:
        return tuple(movement.chunks(emit, x, lengths[0], axis))
    return tuple(movement.split(emit, x, lengths, axis))


@reads("ConcatFromSequence", limits=_WITHIN)
def concat(emit: Emitter, sequence: Tensors, *, axis: int, new_axis: int = 0) -> Value:
    return (movement.stack if new_axis else movement.concat)(emit, _checked(sequence), axis)


@reads("Optional", limits=_WITHIN)
def optional(emit: Emitter, x: Value | None = None, *, type: onnx.TypeProto | None = None) -> Value:
    return x


@reads("OptionalHasElement", limits=_WITHIN)
def has_element(emit: Emitter, x: Value | None = None) -> Value:
    return np.array(x is not None)


@reads("OptionalGetElement", limits=_WITHIN)
def get_element(emit: Emitter, x: Value | None = None) -> Value:
    require(x is not None, "its input holds nothing")
    return x


def _checked(sequence: Tensors) -> Tensors:
    require(isinstance(sequence, tuple), "its input is not a sequence")
    return sequence


def _place(sequence: Tensors, position: Value, spare: int = 0) -> int:
    (place,), count = integers(position, "position"), len(_checked(sequence))
    require(-count <= place < count + spare, f"a sequence of {count} has no position {place}")
    return place + count if place < 0 else place
