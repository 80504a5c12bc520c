"""A model's own functions, which are read in place of each call."""

from collections.abc import Iterable, Iterator

import onnx

from tvm_acl.core.errors import brief, require
from tvm_acl.models.readers.onnx.node import CONVERTERS

MAX_ADDED_NODES = 100_000
"""How many more nodes a model may have once its calls are replaced."""
MAX_DEPTH = 64


def domain_of(item: onnx.NodeProto | onnx.FunctionProto | onnx.OperatorSetIdProto) -> str:
    return "" if item.domain == "ai.onnx" else str(item.domain)


def operator_of(node: onnx.NodeProto) -> str:
    return f"{domain_of(node)}.{node.op_type}" if domain_of(node) else str(node.op_type)


def subgraphs_of(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


class Functions:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._all = {(domain_of(x), x.name, x.overload): x for x in model.functions}
        self._sizes: dict[int, int] = {}
        if self._all:
            stored = len(model.graph.node) + sum(len(x.node) for x in model.functions)
            added = self._count(model.graph.node, 0) - stored
            require(
                added <= MAX_ADDED_NODES,
                f"its calls of functions add {added} nodes; the limit is {MAX_ADDED_NODES}",
            )

    def called_by(self, node: onnx.NodeProto) -> onnx.FunctionProto | None:
        """As in ONNX Runtime, a function does not replace an operator of the same domain."""
        if operator_of(node) in CONVERTERS:
            return None
        return self._all.get((domain_of(node), node.op_type, node.overload))

    def _count(self, nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        count = 0
        for node in nodes:
            count += 1 + sum(self._count(graph.node, depth + 1) for graph in subgraphs_of(node))
            if (function := self.called_by(node)) is None:
                continue
            require(
                depth < MAX_DEPTH,
                f"the function {brief(operator_of(node))} calls itself, or lies within more than "
                f"{MAX_DEPTH} others",
            )
            if id(function) not in self._sizes:
                self._sizes[id(function)] = self._count(function.node, depth + 1)
            count += self._sizes[id(function)]
        return count
