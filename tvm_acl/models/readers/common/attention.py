"""Scaled dot-product attention."""

import math

import numpy as np
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement, reductions
from tvm_acl.models.readers.common.arithmetic import cast, scaled
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.values import Value, dtype_of, shape_of


def attention(
    emit: Emitter,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    *,
    scale: float | None = None,
    causal_offset: int | None = None,
    softcap: float = 0,
) -> Value:
    """The last three axes are heads, positions and features. Several queries may share a head.

    mask: added to the scores, or if boolean, true where a query may look. A query that may look
        nowhere gives zeros.
    causal_offset: query `i` sees only the keys up to `i + causal_offset`.
    softcap: the scores pass through `softcap * tanh(score / softcap)` before the mask.
    """
    key, value = (_for_each_head(emit, x, query) for x in (key, value))
    scores = emit(R.matmul, query, movement.move_axis(emit, key, -1, -2))
    scores = scaled(emit, scores, shape_of(query)[-1] ** -0.5 if scale is None else scale)
    if softcap:
        scores = scaled(emit, emit(R.tanh, scaled(emit, scores, 1 / softcap)), softcap)
    bias = _bias(emit, scores, mask, causal_offset)
    if bias is None:
        return emit(R.matmul, emit(R.nn.softmax, scores, axis=-1), value)
    weights = emit(R.nn.softmax, emit(R.add, scores, bias), axis=-1)
    is_blind = emit(R.equal, reductions.reduce(emit, bias, "max", [-1], True), -math.inf)
    if not isinstance(is_blind, np.ndarray) or is_blind.any():
        weights = emit(R.where, is_blind, 0, weights)
    return emit(R.matmul, weights, value)


def _for_each_head(emit: Emitter, x: Value, query: Value) -> Value:
    shape = shape_of(x)
    if min(len(shape), len(shape_of(query))) < 3 or shape_of(query)[-3] in (1, shape[-3]):
        return x
    *batch, heads, positions, features = shape
    sharing, rest = divmod(shape_of(query)[-3], heads)
    require(not rest, f"{shape_of(query)[-3]} heads of queries cannot share {heads} of keys")
    x = movement.expand_dims(emit, x, [-3])
    x = movement.broadcast(emit, x, (*batch, heads, sharing, positions, features))
    return movement.reshape(emit, x, (*batch, heads * sharing, positions, features))


def _bias(emit: Emitter, scores: Value, mask: Value | None, offset: int | None) -> Value | None:
    dtype = dtype_of(scores)
    zero, hidden = np.array(0, dtype), np.array(-math.inf, dtype)
    if mask is not None:
        is_boolean = dtype_of(mask) == "bool"
        mask = emit(R.where, mask, zero, hidden) if is_boolean else cast(emit, mask, dtype)
    if offset is None:
        return mask
    queries, keys = shape_of(scores)[-2:]
    emit.reserve((queries, keys), "bool")
    visible = np.tri(queries, keys, offset, bool)
    return emit(R.where, visible, zero if mask is None else mask, hidden)
