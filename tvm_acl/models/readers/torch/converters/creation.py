"""Tensors made from nothing. What PyTorch leaves uninitialized is zero."""

import numpy as np

from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.torch.node import Node, Operand, reads
from tvm_acl.models.readers.values import Value

_FILLS = ("empty", "zeros", "ones", "full")


@reads(*(form.format(x) for x in _FILLS for form in ("{}", "new_{}", "{}_like")), "zero")
def filled(
    node: Node,
    x: object = None,
    size: object = None,
    dtype: object = None,
    fill_value: float | None = None,
) -> Value:
    return fill(node, None, int("ones" in node.operator) if fill_value is None else fill_value)


@reads("fill")
def fill(node: Node, x: object, value: Operand) -> Value:
    return movement.broadcast(node.emit, node.typed(value), node.shape)


@reads("scalar_tensor")
def scalar(node: Node, s: float, dtype: object) -> Value:
    return node.typed(s)


@reads("arange")
def arange(node: Node, end: float, dtype: object, start: float = 0, step: float = 1) -> Value:
    node.emit.reserve(node.shape, "float64")
    return node.typed(start + step * np.arange(node.shape[0]))


@reads("linspace")
def linspace(node: Node, start: float, end: float, steps: int, dtype: object) -> Value:
    node.emit.reserve(node.shape, "float64")
    return node.typed(np.linspace(float(start), float(end), steps))


@reads("eye")
def eye(node: Node, n: int, dtype: object, m: int | None = None) -> Value:
    node.emit.reserve(node.shape, node.dtype)
    return np.eye(n, m, dtype=node.dtype)
