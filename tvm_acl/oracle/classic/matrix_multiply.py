from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, product_tolerance, wide

if TYPE_CHECKING:
    from tvm_acl.ops.classic.matrix_multiply import MatrixMultiply


def reference(op: "MatrixMultiply", a: np.ndarray, b: np.ndarray) -> np.ndarray:
    left, right = _restored(op, a, b)
    return np.asarray(op.alpha * (left @ right))


def tolerance(op: "MatrixMultiply", want: np.ndarray, a: np.ndarray, b: np.ndarray) -> Tolerance:
    if not op.dst.dtype.is_float:
        return 0
    left, right = _restored(op, a, b)
    return product_tolerance(op.dst, np.matmul, op.alpha * left, right, op.k)


def _restored(op: "MatrixMultiply", a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A and B as they were before reshaping."""
    a, b = np.atleast_2d(a), np.atleast_2d(b)
    if op.m == 1:
        return wide(a), wide(b)
    rows = a.reshape(*a.shape[:-1], op.k, 4).swapaxes(-1, -2).reshape(*a.shape[:-2], -1, op.k)
    columns = b.reshape(*b.shape[:-1], op.k, -1).swapaxes(-2, -3).reshape(*b.shape[:-2], op.k, -1)
    return wide(rows[..., : op.m, :]), wide(columns[..., : op.n])
