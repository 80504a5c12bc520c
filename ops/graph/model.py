"""Model: a whole network, as a graph of operators with their weights."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tvm_acl.core.graph import Graph, Node
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops.graph.catalog import from_dict
from tvm_acl.ops.graph.fallback import Fallback


class Model:
    """What `load_model` returns. `build`, `tune` and `reference` take it as they do an operator."""

    name: ClassVar[str] = "model"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        for array in graph.weights.values():
            array.flags.writeable = False

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return dict(self._graph.inputs)

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return dict(self._graph.outputs)

    @property
    def layers(self) -> dict[str, Any]:
        """The operators by name, in the order in which they run."""
        return {node.name: node.op for node in self._graph.nodes}

    @property
    def fallbacks(self) -> dict[str, str]:
        """For each layer that is TVM's code, the Relax operators that it is made of."""
        return {name: op.label for name, op in self.layers.items() if isinstance(op, Fallback)}

    def graph(self) -> Graph:
        return self._graph

    def to_dict(self) -> dict[str, Any]:
        """All but the values of the weights."""
        graph = self._graph
        return {
            "op": self.name,
            "inputs": {name: info.to_dict() for name, info in graph.inputs.items()},
            "outputs": {name: info.to_dict() for name, info in graph.outputs.items()},
            "weights": list(graph.weights),
            "layers": [
                {"name": x.name, "op": x.op.to_dict(), "inputs": dict(x.inputs), "output": x.output}
                for x in graph.nodes
            ],
        } | ({"aliases": dict(graph.aliases)} if graph.aliases else {})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Model":
        """For exports only: a fallback is code, which a workload file must not bring."""
        inputs, outputs = (
            {name: TensorInfo(**fields) for name, fields in data[side].items()}
            for side in ("inputs", "outputs")
        )
        nodes = tuple(Node(**(x | {"op": operator_from(x["op"])})) for x in data["layers"])
        weights = {name: arrays[name] for name in data["weights"]}
        return cls(Graph(nodes, inputs, outputs, weights, aliases=data.get("aliases", {})))

    def __repr__(self) -> str:
        sides = (
            ", ".join(f"{name}: {info.dtype}{list(info.shape)}" for name, info in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<Model of {len(self._graph.nodes)} layers, {' -> '.join(sides)}>"


def operator_from(workload: dict[str, Any]) -> Any:
    return Fallback.from_dict(workload) if workload["op"] == Fallback.name else from_dict(workload)
