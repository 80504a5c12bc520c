"""Back to integers.

A quantized operator is read as dequantize, a float operator, and quantize. By the time that the
last is reached, the float operator is a layer with its bias and its activation. Each function here
raises `ValidationError` with the reason why the floats must stay.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from tvm import relax
from tvm.relax import op as R

from tvm_acl.core.dtypes import DataType
from tvm_acl.core.errors import ValidationError, require
from tvm_acl.core.quantization import quantize_bounds
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.models.rewrite.constants import Constant, scalar
from tvm_acl.models.rewrite.flow import (
    Expr,
    Flow,
    dtype_of,
    integers,
    name_of,
    operator_of,
    with_arguments,
)
from tvm_acl.models.rewrite.fusion import (
    CLAMPS,
    by_channel,
    channel_axis,
    clamp_of,
    with_input_absorbed,
)
from tvm_acl.models.rewrite.layer import Layer, Layers, Operand
from tvm_acl.models.rewrite.operators import QUANTIZED
from tvm_acl.ops.matmul.gemm import GEMM
from tvm_acl.ops.matmul.gemmlowp import GEMMLowp

_MOVES = ("reshape", "permute_dims", "strided_slice")
_LARGEST_BIAS = 2**30
"""With more, the sums might not fit beside it."""


class Stored(NamedTuple):
    """The integers that floats were made from."""

    operand: Operand
    meaning: TensorInfo
    """Their type, scale and zero point."""


def integer_layer(flow: Flow, layers: Layers, call: Expr) -> Layer:
    """For a call of quantize: the layer before it, if all that this reads is dequantized."""
    layer, meaning = layers.feeding(flow, call.args[0]), meaning_of(flow, call, dtype_of(call))
    op = layer.op
    found: dict[str, Stored] = {}
    for key, operand in layer.operands.items():
        if key == "bias":
            continue
        if key == "weights" and "bias" in layer.operands and isinstance(operand, Constant):
            operand = _with_room_for_bias(layer, found["src"].meaning.scales[0])
        if isinstance(operand, Constant):
            axis = channel_axis(layer) if key == "weights" else None
            found[key] = _stored_constant(operand, axis)
        else:
            found[key] = _stored(flow, operand)
    if "bias" in layer.operands:
        found["bias"] = _stored_bias(layer.constant("bias"), found["src"], found["weights"])

    infos = {key: _with_meaning(op.inputs[key], x.meaning) for key, x in found.items()}
    infos["dst"] = _with_meaning(op.dst, meaning)
    operands = {key: x.operand for key, x in found.items()}
    if isinstance(op, GEMM):
        return Layer(GEMMLowp(**infos, activation=op.activation), operands)
    return with_input_absorbed(flow, layer.changed(operands, **infos))


def unconverted(flow: Flow, call: Expr) -> Expr:
    """For a call of quantize: the integers, if they were only dequantized, moved and clamped."""
    meaning, stored = meaning_of(flow, call, dtype_of(call)), _stored(flow, call.args[0])
    require(stored.meaning == meaning, "it changes the scale or the zero point")
    return stored.operand


def _stored(flow: Flow, expr: Expr) -> Stored:
    """Whatever was done to the floats since is done to the integers instead."""
    call = flow.value(expr)
    name = name_of(call)
    if name == "dequantize":
        return Stored(call.args[0], meaning_of(flow, call, dtype_of(call.args[0])))
    if name == "concat":
        parts = [_stored(flow, x) for x in flow.fields(call.args[0])]
        require(len({x.meaning for x in parts}) == 1, "the joined tensors differ in their scales")
        joined = with_arguments(call, relax.Tuple([part.operand for part in parts]))
        return Stored(flow.emit(joined), parts[0].meaning)
    require(name in (*_MOVES, *CLAMPS, "nn.pad"), "an operand is computed or given in floats")

    data, meaning = _stored(flow, call.args[0])
    if name in _MOVES:
        result = with_arguments(call, data, *call.args[1:])
    elif name == "nn.pad" and (call.attrs.pad_mode, call.attrs.pad_value) == ("constant", 0):
        result = R.nn.pad(data, integers(call.attrs.pad_width), pad_value=meaning.zero_point)
    elif name in CLAMPS and (bounds := clamp_of(flow, call)) and _are_steps(bounds, meaning):
        result = R.clip(data, *quantize_bounds(bounds, meaning))
    else:
        raise ValidationError(f"the {operator_of(call)} before it has no exact integer form")
    return Stored(flow.emit(result), meaning)


def _are_steps(bounds: tuple[float, float], meaning: TensorInfo) -> bool:
    """Is each bound a stored value, or beyond them all?"""
    steps = np.array(bounds) / meaning.scales[0] + (meaning.zero_point or 0)
    steps = np.clip(steps, *meaning.dtype.limits)
    return bool(np.allclose(steps, np.rint(steps), rtol=0, atol=1e-3))


def meaning_of(flow: Flow, conversion: Expr, storage: str) -> TensorInfo:
    scale, zero_point = (scalar(flow, x) for x in conversion.args[1:])
    require(storage in QUANTIZED, f"only 8 bits run in integers, not {storage}")
    if scale is None or zero_point is None:
        raise ValidationError("an activation's scale and zero point must be single constants")
    return TensorInfo(dtype=QUANTIZED[storage], scale=scale, zero_point=zero_point)


def _stored_constant(known: Constant, axis: int | None) -> Stored:
    """Its scales may differ along `axis`."""
    if known.scales is None or known.storage not in QUANTIZED:
        raise ValidationError("a constant operand is not 8 bits with one zero point")
    rows = np.moveaxis(known.scales, axis or 0, 0)
    rows = rows.reshape(1 if axis is None else len(rows), -1)
    require((rows == rows[:, :1]).all(), "a constant's scales vary within an output channel")
    require(rows.all(), "a constant has a scale of 0")
    scales = rows[:, 0].tolist()
    dtype = QUANTIZED[known.storage]
    if len(set(scales)) == 1:
        scales = scales[0]
    elif known.storage == "int8":
        dtype = DataType.QSYMM8_PER_CHANNEL
    values = np.rint(known.values / known.scales) + known.zero_point
    require((values == values.clip(*dtype.limits)).all(), "a fused factor has negated -128")
    meaning = TensorInfo(dtype=dtype, scale=scales, zero_point=known.zero_point)
    return Stored(Constant(values.astype(known.storage)), meaning)


def _with_room_for_bias(layer: Layer, src_scale: float) -> Constant:
    """The weights, with coarser scales for any channel whose bias is too large for S32.

    Quantizers leave such channels where training has all but zeroed the weights. Beside that bias,
    what they lose is far under one step of the output.
    """
    weights = layer.constant("weights")
    if weights.scales is None:
        return weights
    least = np.abs(layer.constant("bias").values) / (src_scale * _LARGEST_BIAS)
    scales = np.maximum(weights.scales, by_channel(layer, least))
    return dataclasses.replace(weights, scales=scales)


def _stored_bias(bias: Constant, src: Stored, weights: Stored) -> Stored:
    values = np.rint(bias.values / (src.meaning.scales[0] * np.array(weights.meaning.scales)))
    return Stored(Constant(values.astype(np.int32)), TensorInfo(dtype=DataType.S32))


def _with_meaning(info: TensorInfo, meaning: TensorInfo) -> TensorInfo:
    return meaning.replace(shape=info.shape, layout=info.layout)
