from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, activate, product_tolerance, sum_tolerance, wide

if TYPE_CHECKING:
    from tvm_acl.ops.matmul.gemm import GEMM


def reference(op: "GEMM", a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None) -> np.ndarray:
    return activate(_affine(op.alpha, a, b, op.beta, c), op.activation)


def tolerance(
    op: "GEMM", want: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray | None = None
) -> Tolerance:
    terms = a.shape[-1]
    allowed = product_tolerance(op.dst, np.matmul, np.atleast_2d(a), np.atleast_2d(b), terms)
    added = np.zeros(()) if c is None or op.beta == 0 else abs(op.beta * wide(c))
    return np.asarray(abs(op.alpha) * allowed + sum_tolerance(op.dst, added, terms))


def _affine(
    alpha: float, a: np.ndarray, b: np.ndarray, beta: float, c: np.ndarray | None
) -> np.ndarray:
    product = alpha * (wide(np.atleast_2d(a)) @ wide(np.atleast_2d(b)))
    return np.asarray(product if c is None or beta == 0 else product + beta * wide(c))
