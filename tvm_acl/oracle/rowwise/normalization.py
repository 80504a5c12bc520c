from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.elementwise import epilogue
from tvm_acl.oracle.elementwise.epilogue import Estimate
from tvm_acl.oracle.numerics import Tolerance, wide

if TYPE_CHECKING:
    from tvm_acl.ops.rowwise.normalization import Normalization

_ERROR = 2e-6
"""Of a normalized value, relative to it and to the distances from which its mean was taken."""


def reference(op: "Normalization", **inputs: np.ndarray) -> np.ndarray:
    return _estimate(op, inputs).value


def tolerance(op: "Normalization", want: np.ndarray, **inputs: np.ndarray) -> Tolerance:
    return _estimate(op, inputs).error


def _estimate(op: "Normalization", inputs: dict[str, np.ndarray]) -> Estimate:
    result, shape = _normalized(op, Estimate.of(inputs["src"], op.src)), op.src.shape
    varying = op.axis or (op.channel_axis % len(shape),)
    spread = [size if axis in varying else 1 for axis, size in enumerate(shape)]
    for name, function in (("gamma", "multiply"), ("beta", "add")):
        if name in op.inputs:
            result = epilogue.step(function, result, Estimate(wide(inputs[name]).reshape(spread)))
    return epilogue.stored(epilogue.run(op.epilogue, result, inputs, op.channel_axis), op.dst)


def _normalized(op: "Normalization", src: Estimate) -> Estimate:
    shape, axes = _sets(op)
    x, epsilon = src.value.reshape(shape), float(np.float32(op.epsilon))
    doubt = np.broadcast_to(src.error, src.value.shape).reshape(shape).max(axes, keepdims=True)
    reach = np.zeros(())
    if op.kind in ("layer", "group", "instance"):
        x = x - x[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
        reach = np.abs(x).mean(axes, keepdims=True)
        x = x - x.mean(axes, keepdims=True)
    if op.kind == "l2":
        size = np.sqrt(np.maximum(np.square(x).sum(axes, keepdims=True), epsilon))
    else:
        size = np.sqrt(np.square(x).mean(axes, keepdims=True) + epsilon)
    value = x / size
    error = _ERROR * (np.abs(value) + reach / size) + (2 + np.abs(value)) * doubt / size
    return Estimate(value.reshape(op.src.shape), error.reshape(op.src.shape))


def _sets(op: "Normalization") -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A shape for `src`, and the axes of it along which a set lies."""
    if op.axis:
        return op.src.shape, op.axis
    batch, *image = (1, *op.src.shape)[-4:]
    if op.src.layout == "NCHW":
        return (batch, op.groups or image[0], -1), (2,)
    return (batch, image[0] * image[1], op.groups or image[2], -1), (1, 3)
