import functools
from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import Tolerance, centred, finish_layer, layer_tolerance
from tvm_acl.oracle.sliding.taps import as_nhwc, in_layout

if TYPE_CHECKING:
    from tvm_acl.ops.sliding.transposed_convolution import TransposedConvolution


def reference(
    op: "TransposedConvolution",
    src: np.ndarray,
    weights: np.ndarray,
    bias: np.ndarray | None = None,
) -> np.ndarray:
    sums = _sums(op, centred(src, op.src), centred(weights, op.weights))
    return in_layout(finish_layer(op, sums, bias, op.activation), op.src.layout)


def tolerance(op: "TransposedConvolution", want: np.ndarray, **inputs: np.ndarray) -> Tolerance:
    operands = inputs["src"], inputs["weights"], inputs.get("bias")
    allowed = layer_tolerance(op, functools.partial(_sums, op), *operands, op.terms)
    return in_layout(allowed, op.src.layout)


def _sums(op: "TransposedConvolution", src: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """NHWC. Each tap adds a whole image to a canvas, which is then cropped."""
    src, weights = (as_nhwc(x, op.src.layout) for x in (src, weights))
    batch, height, width, _ = src.shape
    outputs, kernel_height, kernel_width, inputs = weights.shape
    (dy, dx), (sy, sx), ((top, bottom), (left, right)) = op.dilation, op.stride, op.pad
    rows = (height - 1) * sy + (kernel_height - 1) * dy + 1 + op.output_pad[0]
    columns = (width - 1) * sx + (kernel_width - 1) * dx + 1 + op.output_pad[1]
    canvas = np.zeros((batch, rows, columns, outputs))
    by_group = src.reshape(-1, op.groups, inputs).swapaxes(0, 1)
    for y, x in np.ndindex(kernel_height, kernel_width):
        added = by_group @ weights[:, y, x].reshape(op.groups, -1, inputs).swapaxes(1, 2)
        covered = canvas[:, y * dy :: sy, x * dx :: sx][:, :height, :width]
        covered += added.swapaxes(0, 1).reshape(covered.shape)
    return canvas[:, top : rows - bottom, left : columns - right]
