from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, activate, sum_tolerance, wide

if TYPE_CHECKING:
    from tvm_acl.ops.matmul.gemm import GEMM


def reference(op: "GEMM", a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None) -> np.ndarray:
    return activate(_affine(op.alpha, a, b, op.beta, c), op.activation)


def tolerance(
    op: "GEMM", want: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None
) -> Tolerance:
    magnitudes = _affine(abs(op.alpha), abs(a), abs(b), abs(op.beta), c if c is None else abs(c))
    return sum_tolerance(op.dst, magnitudes, a.shape[-1])


def _affine(
    alpha: float, a: np.ndarray, b: np.ndarray, beta: float, c: np.ndarray | None
) -> np.ndarray:
    product = alpha * (wide(np.atleast_2d(a)) @ wide(np.atleast_2d(b)))
    return product if c is None or beta == 0 else product + beta * wide(c)
