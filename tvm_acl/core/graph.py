"""What `build` accepts: anything that can present itself as a graph of operators."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np

from tvm_acl.core.tensor_info import TensorInfo


@dataclass(frozen=True)
class Node:
    """One use of an operator."""

    name: str
    op: Any
    inputs: Mapping[str, str]
    """For each of the operator's inputs, the name of the graph's tensor that feeds it."""
    output: str


@dataclass(frozen=True)
class Graph:
    nodes: tuple[Node, ...]
    """Each after the nodes that feed it."""
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The values of the tensors that are neither inputs nor computed."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Other names for inputs, such as a TFLite signature's, each with the input's own."""


@runtime_checkable
class Buildable(Protocol):
    def graph(self) -> Graph: ...

    def to_dict(self) -> dict[str, Any]: ...
