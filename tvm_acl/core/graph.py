"""What `build` accepts: anything that can present itself as a graph of operators."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Protocol, runtime_checkable

import numpy as np

from tvm_acl.core.parse import Given
from tvm_acl.core.tensor_info import TensorInfo

if TYPE_CHECKING:
    from tvm import tirx


class Layout(Protocol):
    """A parameter of a definition, such as a packing or an algorithm: a frozen dataclass."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[object]]]


@runtime_checkable
class Buildable(Protocol):
    name: ClassVar[str]

    def graph(self) -> "Graph": ...

    def to_dict(self) -> dict[str, Given]: ...


class Operation(Buildable, Protocol):
    """What a node runs. `Operator`, in ops/operator.py, describes each member."""

    checked_inputs: ClassVar[tuple[str, ...]]

    @property
    def dst(self) -> TensorInfo: ...

    @property
    def inputs(self) -> dict[str, TensorInfo]: ...

    @property
    def outputs(self) -> dict[str, TensorInfo]: ...

    def tables(self) -> dict[str, np.ndarray]: ...

    def check_values(self, arrays: Mapping[str, np.ndarray]) -> None: ...

    def prim_func(self, layout: Layout | None = None) -> "tirx.PrimFunc": ...


@dataclass(frozen=True)
class Node:
    """One use of an operator."""

    name: str
    op: Operation
    inputs: Mapping[str, str]
    """For each of the operator's inputs, the name of the graph's tensor that feeds it."""
    outputs: Mapping[str, str]
    """Likewise, the tensor that each of its outputs becomes."""

    @property
    def output(self) -> str:
        """The tensor of `dst`, which every operator has."""
        return self.outputs["dst"]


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
