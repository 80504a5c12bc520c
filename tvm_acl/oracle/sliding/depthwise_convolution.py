import functools
import math
from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, centred, finish_layer, layer_tolerance
from tvm_acl.oracle.sliding.taps import as_nhwc, in_layout, windows

if TYPE_CHECKING:
    from tvm_acl.ops.sliding.depthwise_convolution import DepthwiseConvolution


def reference(
    op: "DepthwiseConvolution", src: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    sums = _sums(op, centred(src, op.src), centred(weights, op.weights))
    return np.asarray(in_layout(finish_layer(op, sums, bias, op.activation), op.src.layout))


def tolerance(op: "DepthwiseConvolution", want: np.ndarray, **inputs: np.ndarray) -> Tolerance:
    operands = inputs["src"], inputs["weights"], inputs.get("bias")
    terms = math.prod(op.sliding.kernel)
    allowed = layer_tolerance(op, functools.partial(_sums, op), *operands, terms)
    return in_layout(allowed, op.src.layout)


def _sums(op: "DepthwiseConvolution", src: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """NHWC."""
    src, (filters,) = (as_nhwc(x, op.src.layout) for x in (src, weights))
    src = np.repeat(src, op.depth_multiplier, axis=3)
    taps = windows(op.sliding, src, 0)
    return np.asarray(np.einsum("nyxcij,ijc->nyxc", taps, filters))
