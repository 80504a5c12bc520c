import functools
from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, centred, finish_layer, layer_tolerance

if TYPE_CHECKING:
    from tvm_acl.ops.matmul.matmul import MatMul


def reference(
    op: "MatMul", a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    return finish_layer(op, _sums(op, centred(a, op.a), centred(b, op.b)), bias, op.activation)


def tolerance(
    op: "MatMul", want: np.ndarray, a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None
) -> Tolerance:
    return layer_tolerance(
        op, functools.partial(_sums, op), a, b, bias, a.shape[op.transpose_a[-1]]
    )


def _sums(op: "MatMul", a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.transpose(a.transpose(op.transpose_a) @ b.transpose(op.transpose_b), op.transpose_dst)
