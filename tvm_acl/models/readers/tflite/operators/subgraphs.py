"""Operators that run another subgraph. Its operators take their place."""

from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.tflite.node import Node
from tvm_acl.models.readers.tflite.table import reads
from tvm_acl.models.readers.values import Value, constant, is_constant, size_of, spelled

_CALLEES = {"CALL": "subgraph", "STABLEHLO_COMPOSITE": "decomposition_subgraph_index"}


def _arguments(node: Node) -> list[Value]:
    return [node.scope.get(node.tensor(position)) for position in node.positions]


@reads(*_CALLEES)
def call(node: Node) -> list[Value]:
    """A composite's attributes only describe what its decomposition does."""
    return node.scope.call(node.option(_CALLEES[node.kind]), _arguments(node))


@reads("IF", limits="Unless the condition is constant, both branches run, and may set no variable.")
def if_(node: Node) -> list[Value]:
    condition, *arguments = _arguments(node)
    branches = node.option("then_subgraph_index"), node.option("else_subgraph_index")
    require(size_of(condition) == 1, f"its condition is {spelled(condition)}")
    if is_constant(condition):
        return node.scope.call(branches[0 if condition.item() else 1], arguments)

    writes = node.scope.variables.writes
    chosen, others = (node.scope.call(branch, arguments) for branch in branches)
    require(node.scope.variables.writes == writes, "a branch of it sets a variable")
    require(
        list(map(spelled, chosen)) == list(map(spelled, others)), "its branches differ in shape"
    )
    condition = movement.reshape(node.emit, condition, ())
    return [node.emit(R.where, condition, *pair) for pair in zip(chosen, others, strict=True)]


@reads("STABLEHLO_WHILE", "WHILE", limits="It is unrolled, so no input may decide when it ends.")
def while_(node: Node) -> list[Value]:
    values = _arguments(node)
    while True:
        (goes_on,) = node.scope.call(node.option("cond_subgraph_index"), values)
        if not constant(goes_on, "condition").item():
            return values
        values = node.scope.call(node.option("body_subgraph_index"), values)
