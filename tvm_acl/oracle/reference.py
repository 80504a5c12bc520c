"""The NumPy answer for anything that can be built."""

import importlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from tvm_acl.core.arrays import bind, by_own_names, checked
from tvm_acl.core.errors import brief, require
from tvm_acl.core.graph import Buildable, Graph, Node


def reference(op: Any, /, *positional: Any, **arrays: Any) -> Any:
    """What `op` gives for these inputs: an array, or arrays by name if it has several outputs.

    Floats are computed in F64 and rounded once. Integers follow ACL's rounding, bit for bit.
    """
    require(isinstance(op, Buildable), f"{brief(op)} is not an operator")
    graph = op.graph()
    arrays = by_own_names(arrays, graph.aliases)
    values = evaluate(graph, bind(list(graph.inputs), positional, arrays))
    outputs = {name: values[name] for name in graph.outputs}
    return outputs if len(outputs) > 1 else next(iter(outputs.values()))


def evaluate(graph: Graph, arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Every tensor of the graph."""
    values = {name: checked(name, info, arrays[name]) for name, info in graph.inputs.items()}
    values |= graph.weights
    for node in graph.nodes:
        inputs, dst = operands(node, values), graph.outputs.get(node.output, node.op.dst)
        node.op._check_values(inputs)
        with np.errstate(all="ignore"):
            result = oracle_of(node.op).reference(node.op, **inputs)
            values[node.output] = (
                np.array(result, order="C").astype(dst.dtype.numpy).reshape(dst.shape)
            )
    return values


def operands(node: Node, values: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    infos = node.op.inputs
    return {key: values[name].reshape(infos[key].shape) for key, name in node.inputs.items()}


def oracle_of(op: Any) -> ModuleType:
    """Its `reference(op, **inputs)` may return any type, and any shape with the right order.

    If its results are not exact, it has `tolerance(op, want, **inputs)`, an absolute error.
    If not every value is a valid input, it has `sample(op, generator)`: arrays for those inputs.
    """
    return importlib.import_module(type(op).__module__.replace(".ops.", ".oracle."))
