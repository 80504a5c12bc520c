import functools
import math
from typing import Any

import numpy as np

from tvm_acl.oracle.numerics import centred, finish_layer, layer_tolerance
from tvm_acl.oracle.sliding.taps import as_nhwc, in_layout, windows


def reference(
    op: Any, src: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    sums = _sums(op, centred(src, op.src), centred(weights, op.weights))
    return np.asarray(in_layout(finish_layer(op, sums, bias), op.src.layout))


def tolerance(op: Any, want: np.ndarray, **inputs: np.ndarray) -> Any:
    operands = inputs["src"], inputs["weights"], inputs.get("bias")
    terms = math.prod(op.sliding.kernel)
    allowed = layer_tolerance(op, functools.partial(_sums, op), *operands, terms)
    return in_layout(allowed, op.src.layout)


def _sums(op: Any, src: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """NHWC."""
    src, (filters,) = (as_nhwc(x, op.src.layout) for x in (src, weights))
    src = np.repeat(src, op.depth_multiplier, axis=3)
    taps = windows(op, src, filters.shape[:2], 0, op.dilation)
    return np.asarray(np.einsum("nyxcij,ijc->nyxc", taps, filters))
