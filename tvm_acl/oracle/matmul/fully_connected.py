from typing import Any

import numpy as np

from tvm_acl.oracle.numerics import centred, finish_layer, layer_tolerance


def reference(
    op: Any, src: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    return finish_layer(op, _sums(centred(src, op.src), centred(weights, op.weights)), bias)


def tolerance(
    op: Any, want: np.ndarray, src: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> Any:
    return layer_tolerance(op, _sums, src, weights, bias, weights.shape[-1])


def _sums(src: np.ndarray, weights: np.ndarray) -> np.ndarray:
    inputs = weights.shape[-1]
    return src.reshape(-1, inputs) @ weights.reshape(-1, inputs).T
