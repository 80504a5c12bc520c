"""Back to integers.

TVM imports a quantized operator as dequantize, a float operator, and quantize. By the time that the
last is reached, the float operator is a layer with its bias and its activation.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from tvm import relax
from tvm.relax import op as R

from tvm_acl.core.dtypes import DataType
from tvm_acl.core.errors import require
from tvm_acl.core.quantization import quantize_bounds
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.models.rewrite.constants import Constant, scalar
from tvm_acl.models.rewrite.flow import Expr, Flow, dtype_of, integers, name_of, with_arguments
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


def integer_layer(flow: Flow, layers: Layers, call: Expr) -> Layer | None:
    """For a call of quantize: the layer before it, if all that this reads is dequantized."""
    layer, meaning = layers.feeding(flow, call.args[0]), _meaning(flow, call, dtype_of(call))
    if layer is None or meaning is None:
        return None
    op = layer.op
    found: dict[str, Stored] = {}
    for key, operand in layer.operands.items():
        if key == "bias":
            continue
        if key == "weights" and "bias" in layer.operands and isinstance(operand, Constant):
            operand = _with_room_for_bias(layer, found["src"].meaning.scales[0])
        if isinstance(operand, Constant):
            stored = _stored_constant(operand, channel_axis(layer) if key == "weights" else None)
        else:
            stored = _stored(flow, operand)
        if stored is None:
            return None
        found[key] = stored
    if "bias" in layer.operands:
        found["bias"] = _stored_bias(layer.operands["bias"], found["src"], found["weights"])

    infos = {key: _with_meaning(op.inputs[key], x.meaning) for key, x in found.items()}
    infos["dst"] = _with_meaning(op.dst, meaning)
    operands = {key: x.operand for key, x in found.items()}
    if isinstance(op, GEMM):
        return Layer(GEMMLowp(**infos, activation=op.activation), operands)
    return with_input_absorbed(flow, layer.changed(operands, **infos))


def unconverted(flow: Flow, call: Expr) -> Expr | None:
    """For a call of quantize: the integers, if they were only dequantized, moved and clamped."""
    meaning = _meaning(flow, call, dtype_of(call))
    stored = None if meaning is None else _stored(flow, call.args[0])
    return stored.operand if stored and stored.meaning == meaning else None


def _stored(flow: Flow, expr: Expr) -> Stored | None:
    """Whatever was done to the floats since is done to the integers instead."""
    call = flow.value(expr)
    name = name_of(call)
    if name == "dequantize":
        meaning = _meaning(flow, call, dtype_of(call.args[0]))
        return None if meaning is None else Stored(call.args[0], meaning)
    if name == "concat":
        parts = [_stored(flow, x) for x in getattr(flow.value(call.args[0]), "fields", ())]
        known = [part for part in parts if part]
        if len(known) < len(parts) or len({part.meaning for part in known}) != 1:
            return None
        joined = with_arguments(call, relax.Tuple([part.operand for part in known]))
        return Stored(flow.emit(joined), known[0].meaning)
    if name not in (*_MOVES, *CLAMPS, "nn.pad") or not (source := _stored(flow, call.args[0])):
        return None

    data, meaning = source
    if name in _MOVES:
        result = with_arguments(call, data, *call.args[1:])
    elif name == "nn.pad" and (call.attrs.pad_mode, call.attrs.pad_value) == ("constant", 0):
        result = R.nn.pad(data, integers(call.attrs.pad_width), pad_value=meaning.zero_point)
    elif name in CLAMPS and (bounds := clamp_of(flow, call)) and _are_steps(bounds, meaning):
        result = R.clip(data, *quantize_bounds(bounds, meaning))
    else:
        return None
    return Stored(flow.emit(result), meaning)


def _are_steps(bounds: tuple[float, float], meaning: TensorInfo) -> bool:
    """Is each bound a stored value, or beyond them all?"""
    steps = np.array(bounds) / meaning.scales[0] + (meaning.zero_point or 0)
    steps = np.clip(steps, *meaning.dtype.limits)
    return bool(np.allclose(steps, np.rint(steps), rtol=0, atol=1e-3))


def _meaning(flow: Flow, conversion: Expr, storage: str) -> TensorInfo | None:
    scale, zero_point = (scalar(flow, x) for x in conversion.args[1:])
    if storage not in QUANTIZED or scale is None or zero_point is None:
        return None
    return TensorInfo(dtype=QUANTIZED[storage], scale=scale, zero_point=zero_point)


def _stored_constant(known: Constant, axis: int | None) -> Stored | None:
    """Its scales may differ along `axis`."""
    if known.scales is None or known.storage not in QUANTIZED:
        return None
    rows = np.moveaxis(known.scales, axis or 0, 0)
    rows = rows.reshape(1 if axis is None else len(rows), -1)
    if (rows != rows[:, :1]).any() or not rows.all():
        return None
    scales: Any = rows[:, 0].tolist()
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
    weights: Constant = layer.operands["weights"]
    if weights.scales is None:
        return weights
    least = np.abs(layer.operands["bias"].values) / (src_scale * _LARGEST_BIAS)
    scales = np.maximum(weights.scales, by_channel(layer, least))
    return dataclasses.replace(weights, scales=scales)


def _stored_bias(bias: Constant, src: Stored, weights: Stored) -> Stored:
    values = np.rint(bias.values / (src.meaning.scales[0] * np.array(weights.meaning.scales)))
    return Stored(Constant(values.astype(np.int32)), TensorInfo(dtype=DataType.S32))


def _with_meaning(info: TensorInfo, meaning: TensorInfo) -> TensorInfo:
    return meaning.replace(shape=info.shape, layout=info.layout)
