"""Validation that several operators share. Messages begin with ACL's words where it has any."""

from collections.abc import Collection, Mapping

import numpy as np

from tvm_acl.core.dtypes import DataType
from tvm_acl.core.errors import brief, require
from tvm_acl.core.parse import INT32_MAX
from tvm_acl.core.tensor_info import TensorInfo, extents

MEANING = ("dtype", "scale", "zero_point", "fixed_point_position")
"""The fields that say what a stored value stands for."""


def supported(types: Collection[DataType], **tensors: TensorInfo | None) -> None:
    for name, info in tensors.items():
        if info is not None:
            require(
                info.dtype in types,
                f"ITensor data type {info.dtype.name} not supported by this kernel: "
                f"{name} must be {' or '.join(dtype.name for dtype in types)}",
            )


def same_type(**tensors: TensorInfo | None) -> None:
    types = {name: info.dtype.name for name, info in tensors.items() if info is not None}
    _all_equal("Tensors have different data types", types)


def same_meaning(**tensors: TensorInfo) -> None:
    same_type(**tensors)
    _all_equal(
        "Tensors have different quantization information",
        {name: _quantization(info) for name, info in tensors.items()},
    )
    _all_equal(
        "Tensors have different fixed point positions",
        {name: info.fixed_point_position or 0 for name, info in tensors.items()},
    )


def same_quantization(first: TensorInfo, second: TensorInfo) -> bool:
    return _quantization(first) == _quantization(second)


def scaled(**tensors: TensorInfo) -> None:
    for name, info in tensors.items():
        require(info.scales, f"{name} is {info.dtype.name}, so it needs a scale")


def vector(name: str, info: TensorInfo | None, length: int) -> None:
    """An optional tensor with one element for each output channel."""
    if info is not None:
        require(
            extents(info.shape) == (length,),
            f"{name} must have shape ({length},), one for each output channel, not {info.shape}",
        )


def sums_fit(terms: int, largest_term: int) -> None:
    limit = INT32_MAX // largest_term
    require(
        terms <= limit,
        f"K = {terms} could overflow the S32 accumulator: "
        f"with these types and zero points, K must be at most {limit}",
    )


def _quantization(info: TensorInfo) -> tuple[list[float], int]:
    return np.array(info.scales, np.float32).tolist(), info.zero_point or 0


def _all_equal(complaint: str, values: Mapping[str, object]) -> None:
    first, *rest = values.values()
    details = ", ".join(f"{name} has {brief(value)}" for name, value in values.items())
    require(all(value == first for value in rest), f"{complaint}: {details}")
