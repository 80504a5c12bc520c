"""When the rules for products run. A call that they do not take is left for the other rules."""

import functools
from collections.abc import Callable, Mapping

import tvm

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.rewrite.flow import Expr, Flow, rewrite
from tvm_acl.models.rewrite.layer import CALL, Layers
from tvm_acl.models.rewrite.products.attention import attention
from tvm_acl.models.rewrite.products.transpositions import read_in_place, written_in_place

_Way = Callable[[Flow, Layers, Expr], Expr]


def with_attention(module: tvm.IRModule, layers: Layers) -> tvm.IRModule:
    """Before its products and its softmax become layers of their own."""
    return _applied(module, layers, {"matmul": attention})


def with_transpositions_absorbed(module: tvm.IRModule, layers: Layers) -> tvm.IRModule:
    """After products have become layers, and before they get epilogues with operands."""
    return _applied(module, layers, {CALL: read_in_place, "permute_dims": written_in_place})


def _applied(module: tvm.IRModule, layers: Layers, ways: Mapping[str, _Way]) -> tvm.IRModule:
    def rule(way: _Way, flow: Flow, call: Expr) -> Expr | None:
        try:
            return None if flow.is_fixed(call) else way(flow, layers, call)
        except ValidationError:
            return None

    return rewrite(module, {name: functools.partial(rule, way) for name, way in ways.items()})
