from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, centred, finish_layer, layer_tolerance

if TYPE_CHECKING:
    from tvm_acl.ops.matmul.fully_connected import FullyConnected


def reference(
    op: "FullyConnected", src: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    return finish_layer(
        op, _sums(centred(src, op.src), centred(weights, op.weights)), bias, op.activation
    )


def tolerance(
    op: "FullyConnected",
    want: np.ndarray,
    src: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray | None = None,
) -> Tolerance:
    return layer_tolerance(op, _sums, src, weights, bias, weights.shape[-1])


def _sums(src: np.ndarray, weights: np.ndarray) -> np.ndarray:
    inputs = weights.shape[-1]
    return np.asarray(src.reshape(-1, inputs) @ weights.reshape(-1, inputs).T)
