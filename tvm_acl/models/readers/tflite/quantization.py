"""Between stored integers and the real numbers that they stand for."""

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.tflite.file.contents import Quantization, Tensor
from tvm_acl.models.readers.values import Array, Value, dtype_of, spelled

AS_STORED = Quantization(np.ones(1, "float32"), np.zeros(1, "int64"))
"""For an operator that gives the same whatever its operand's scale and zero point."""


def meaning_of(tensor: Tensor) -> Quantization | None:
    """LiteRT computes with wider integers as they are, whatever scale they have."""
    return tensor.quantization if tensor.dtype in ("int4", "int8", "uint8", "int16") else None


def lies_within(tensor: Tensor, low: float, high: float | None) -> bool:
    """Does quantizing clamp at least as much as these bounds do?"""
    meaning = meaning_of(tensor)
    if not meaning or not meaning.whole or tensor.dtype == "int4":
        return False
    (scale, zero_point), limits = meaning.whole, np.iinfo(tensor.dtype)
    least, most = scale * (limits.min - zero_point + 0.5), scale * (limits.max - zero_point - 0.5)
    return low < least and (high is None or most < high)


def dequantized(emit: Emitter, stored: Value, meaning: Quantization | None) -> Value:
    if meaning is None:
        return stored
    scale, zero_point, axis = _parameters(meaning)
    return emit(R.dequantize, stored, scale, zero_point, axis=axis, out_dtype="float32")


def quantized(emit: Emitter, real: Value, tensor: Tensor, meaning: Quantization | None) -> Value:
    """In the type of `tensor`."""
    if meaning is None:
        return real
    require(dtype_of(real) == "float32", f"its result is quantized, but comes from {spelled(real)}")
    require(
        meaning.scales.all() and tensor.dtype != "int4", "its result has 4 bits, or a scale of 0"
    )
    scale, zero_point, axis = _parameters(meaning)
    return emit(R.quantize, real, scale, zero_point, axis=axis, out_dtype=tensor.dtype)


def _parameters(meaning: Quantization) -> tuple[Array, Array, int]:
    scales, zero_points = meaning.scales.astype("float32"), meaning.zero_points.astype("int32")
    if meaning.whole:
        return scales.reshape(()), zero_points.reshape(()), 0
    return scales, zero_points, meaning.axis
