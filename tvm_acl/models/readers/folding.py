"""Relax's operators in NumPy, for operands that are all constants.

Each takes the keywords of its twin. The emitter gives the result its type. Dequantization is left
out on purpose: the rules for integer layers need to see it.
"""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from tvm.relax import op as R

from tvm_acl.models.readers.values import Array, is_float
from tvm_acl.models.rewrite.flow import Expr

Operator = Callable[..., Expr]
Fold = Callable[..., ArrayLike]

_COMBINE: Mapping[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def _divide(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    return np.asarray(a / b if is_float(a) else (a - np.fmod(a, b)) // b)


def _slice(
    x: Array, axes: Sequence[int], begin: Sequence[int], end: Sequence[int], strides: Sequence[int]
) -> Array:
    index = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes, begin, end, strides, strict=True):
        index[axis] = slice(*bounds)
    return x[tuple(index)]


def _pad(x: Array, pad_width: Sequence[int], pad_value: float) -> Array:
    return np.pad(x, np.reshape(pad_width, (-1, 2)), constant_values=pad_value)


def _places_along(indices: Array, axis: int) -> tuple[Array, ...]:
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis] = indices
    return tuple(places)


def _gather_nd(x: Array, indices: Array, batch_dims: int) -> Array:
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return np.asarray(x[(*batches, *np.moveaxis(indices, -1, 0))])


def _scatter(x: Array, places: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    result = x.copy()
    if reduction == "update":
        result[places] = updates
    else:
        _COMBINE[reduction].at(result, places, updates)
    return result


def _reduction(function: Fold) -> Fold:
    def fold(x: Array, axis: Sequence[int], keepdims: bool) -> ArrayLike:
        # Along any axis but the last, NumPy adds one element after another in their own type.
        wide = x.astype("float64") if is_float(x) else x
        return function(wide, tuple(axis), keepdims=keepdims)

    return fold


_SAME_NAME = (
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atanh", "bitwise_and", "bitwise_not",
    "bitwise_or", "bitwise_xor", "ceil", "cos", "cosh", "equal", "exp", "floor", "floor_divide",
    "greater", "greater_equal", "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal",
    "log", "logical_and", "logical_not", "logical_or", "logical_xor", "matmul", "maximum",
    "minimum", "multiply", "negative", "not_equal", "power", "right_shift", "round", "sign", "sin",
    "sinh", "sqrt", "square", "subtract", "tan", "tanh", "trunc", "where", "argmax", "argmin",
    "broadcast_to", "reshape", "permute_dims", "tril", "triu", "flip",
)  # fmt: skip

FOLDS: Mapping[Operator, Fold] = {
    **{getattr(R, name): getattr(np, name) for name in _SAME_NAME},
    **{getattr(R, x): _reduction(getattr(np, x)) for x in ("sum", "prod", "mean", "max", "min")},
    R.astype: lambda x, dtype: x.astype(dtype),
    R.clip: lambda x, min, max: np.clip(x, min, max),
    R.concat: np.concatenate,
    R.divide: _divide,
    R.erf: np.vectorize(math.erf, otypes=[float]),
    R.floor_mod: np.mod,
    R.gather_elements: lambda x, indices, axis: x[_places_along(indices, axis)],
    R.gather_nd: _gather_nd,
    R.mod: np.fmod,
    R.nn.pad: _pad,
    R.nn.relu: lambda x: np.maximum(x, 0),
    R.rsqrt: lambda x: 1 / np.sqrt(x),
    R.scatter_elements: lambda x, indices, updates, axis, reduction: _scatter(
        x, _places_along(indices, axis), updates, reduction
    ),
    R.scatter_nd: lambda x, indices, updates, reduction: _scatter(
        x, tuple(np.moveaxis(indices, -1, 0)), updates, reduction
    ),
    R.sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    R.strided_slice: _slice,
    R.take: np.take,
    R.tile: lambda x, repeats: np.tile(x, repeats),
}
