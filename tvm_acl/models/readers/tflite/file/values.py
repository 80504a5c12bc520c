"""The elements of a constant tensor."""

import itertools
import math

import numpy as np

from tvm_acl.core.errors import ValidationError, brief, require
from tvm_acl.models.readers.tflite.file.contents import Level, Shape, Sparsity, Tensor

_PLAIN = (
    "bool", "complex64", "float16", "float32", "float64", "int8", "int16", "int32", "int64",
    "uint8", "uint16", "uint32", "uint64",
)  # fmt: skip


def values_of(tensor: Tensor) -> np.ndarray:
    """Dense. Four-bit integers are widened to eight, and strings are objects."""
    try:
        stored = _stored(tensor)
        if tensor.sparsity is not None:
            return _densified(stored, tensor.shape, tensor.sparsity)
        count = math.prod(tensor.shape)
        spare = count % 2 if tensor.dtype == "int4" else 0
        require(
            len(stored) == count + spare,
            f"has {len(stored)} elements for the shape {list(tensor.shape)}",
        )
        return stored[:count].reshape(tensor.shape)
    except ValidationError as error:
        raise ValidationError(f"the constant {brief(tensor.name)} {error}") from None


def _stored(tensor: Tensor) -> np.ndarray:
    data = tensor.data or memoryview(b"")
    if tensor.dtype == "int4":
        pairs = np.frombuffer(data, np.int8)
        return np.stack([pairs << 4, pairs], 1).ravel() >> 4
    if tensor.dtype == "string":
        return _strings(data)
    require(tensor.dtype in _PLAIN, f"is {tensor.dtype}, which is not supported")
    require(len(data) % np.dtype(tensor.dtype).itemsize == 0, "ends within an element")
    if tensor.dtype == "bool":
        return np.frombuffer(data, np.uint8).astype(bool)
    return np.frombuffer(data, tensor.dtype)


def _strings(data: memoryview) -> np.ndarray:
    """Their count, where each begins and the last ends, and then their bytes."""
    words = np.frombuffer(data[: len(data) // 4 * 4], np.int32)
    require(len(words) and 0 <= words[0] <= len(words) - 2, "is a damaged list of strings")
    ends = words[1 : words[0] + 2]
    require((np.diff(ends, prepend=0) >= 0).all(), "is a damaged list of strings")
    return np.array([bytes(data[x:y]) for x, y in itertools.pairwise(ends)], object)


def _densified(stored: np.ndarray, shape: Shape, sparsity: Sparsity) -> np.ndarray:
    """Walks the tree a level at a time, with the flat position of every parent."""
    sizes, steps = _axes(shape, sparsity)
    positions = np.zeros(1, np.int64)
    for axis, level in zip(sparsity.order, sparsity.levels, strict=True):
        positions = _children(positions, level, sizes[axis], steps[axis])
    require(len(positions) == len(stored), "has sparse indices that do not match its values")
    dense = np.zeros(math.prod(shape), stored.dtype)
    dense[positions] = stored
    return dense.reshape(shape)


def _axes(shape: Shape, sparsity: Sparsity) -> tuple[list[int], list[int]]:
    """The size of each axis of the grid of blocks and then of a block, and its step in elements."""
    order, blocked, levels = sparsity
    rank = len(shape)
    require(
        sorted(order) == list(range(rank + len(blocked)))
        and len(levels) == len(order)
        and len(set(blocked) & set(range(rank))) == len(blocked),
        "has a damaged sparse layout",
    )
    sizes, steps = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for inner, axis in enumerate(blocked, rank):
        size = levels[order.index(inner)].size
        require(size > 0 and shape[axis] % size == 0, "has sparse blocks that do not tile it")
        sizes.append(size)
        steps.append(steps[axis])
        sizes[axis] //= size
        steps[axis] *= size
    return sizes, steps


def _children(parents: np.ndarray, level: Level, size: int, step: int) -> np.ndarray:
    if level.segments is None or level.indices is None:
        require(level.size == size, "has a damaged sparse layout")
        return np.ravel(np.add.outer(parents, np.arange(size) * step))
    counts = np.diff(level.segments)
    require(
        len(counts) == len(parents)
        and level.segments[0] == 0
        and level.segments[-1] == len(level.indices)
        and ((counts >= 0) & (counts <= size)).all()
        and ((level.indices >= 0) & (level.indices < size)).all(),
        "has sparse indices outside its shape",
    )
    return np.asarray(parents.repeat(counts) + level.indices * step)
