"""The shapes of a matrix product whose operands have batch axes."""

import math
from dataclasses import dataclass

import numpy as np
from tvm import te

from tvm_acl.core.errors import ValidationError, require
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops.indexing import Element, at, unravel
from tvm_acl.ops.matmul.layout import Extents

Axes = tuple[int, ...]


def split_matrix(info: TensorInfo) -> tuple[tuple[int, ...], int, int]:
    """Batch axes, rows and columns. A vector is one row."""
    rows, columns = (1, *info.shape)[-2:]
    return info.shape[:-2], rows, columns


def broadcast_batches(a: TensorInfo, b: TensorInfo) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        raise ValidationError(
            f"the batch axes of a, {a.shape[:-2]}, and of b, {b.shape[:-2]}, do not broadcast"
        ) from None


@dataclass(frozen=True)
class Matrices:
    """`a @ b`. The innermost batch axes that share one `b` count as more rows of `a`."""

    batch_axes: tuple[int, ...]
    row_axes: tuple[int, ...]
    columns: int
    depth: int
    shape: tuple[int, ...]
    """Of the result."""

    @classmethod
    def of(cls, a: TensorInfo, b: TensorInfo) -> "Matrices":
        (_, rows, depth), (b_batches, b_rows, columns) = split_matrix(a), split_matrix(b)
        require(
            depth == b_rows,
            "The product AB is defined only if the number of columns in A is equal to the number "
            f"of rows in B: a has shape {a.shape} and b has shape {b.shape}",
        )
        axes = (*broadcast_batches(a, b), rows)
        shared = 1
        while shared < len(axes) and math.prod(b_batches[-shared:]) == 1:
            shared += 1
        vector = len(a.shape) == 1 and not b_batches
        shape = (columns,) if vector else (*axes, columns)
        return cls(axes[:-shared], axes[-shared:], columns, depth, shape)

    @property
    def extents(self) -> Extents:
        batches, rows = math.prod(self.batch_axes), math.prod(self.row_axes)
        return Extents(batches, rows, self.columns, self.depth)

    def by_row(self, tensor: te.Tensor, axes: Axes = ()) -> Element:
        """`(b, i, x)` into `a`, or into anything that broadcasts to the result."""
        seen = _transposed(tensor, axes)
        return lambda b, i, x: seen(*unravel(b, self.batch_axes), *unravel(i, self.row_axes), x)

    def lhs(self, a: te.Tensor, axes: Axes = ()) -> Element:
        return lambda b, i, _, k: self.by_row(a, axes)(b, i, k)

    def rhs(self, tensor: te.Tensor, axes: Axes = ()) -> Element:
        seen, shared = _transposed(tensor, axes), [0] * (len(self.row_axes) - 1)
        return lambda b, _, k, j: seen(*unravel(b, self.batch_axes), *shared, k, j)


def _transposed(tensor: te.Tensor, axes: Axes) -> Element:
    """Indexed as NumPy broadcasts. Without `axes`, the tensor as it is."""
    places = [axes.index(axis) - len(axes) for axis in range(len(axes))]
    return lambda *indices: at(tensor, *([indices[n] for n in places] or indices))
