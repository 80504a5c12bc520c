"""The parts of a file. Every index between them has been followed, or checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]
Option = int | float | str | bytes | Shape | tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Quantization:
    """`real = scale * (stored - zero_point)`, with one pair in all, or several along `axis`."""

    scales: np.ndarray
    zero_points: np.ndarray
    axis: int = 0

    @property
    def whole(self) -> tuple[float, int] | None:
        """The scale and the zero point, if there is just one of each."""
        return (float(self.scales[0]), int(self.zero_points[0])) if len(self.scales) == 1 else None


class Level(NamedTuple):
    """One level in the tree of a sparse tensor's elements."""

    size: int
    """How many children each parent has, if the level is dense."""
    segments: np.ndarray | None
    """Otherwise, where in `indices` the children of each parent begin."""
    indices: np.ndarray | None


class Sparsity(NamedTuple):
    order: Shape
    """The axis of each level. Those within a block are numbered after the tensor's own."""
    blocked: Shape
    """For each axis of a block, the tensor's axis that it is cut from."""
    levels: tuple[Level, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    """Distinct within its subgraph."""
    shape: Shape
    """For the inputs' default shapes."""
    signature: Shape
    """The same, with -1 for an open dimension."""
    dtype: str
    """The schema's name in lower case, which is NumPy's where NumPy has the type."""
    quantization: Quantization | None = None
    data: memoryview | None = None
    sparsity: Sparsity | None = None
    is_variable: bool = False
    flaw: str = ""
    """Why no operator may use it."""


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    """The schema's name, or a custom operator's own."""
    version: int
    is_custom: bool
    inputs: tuple[Tensor | None, ...]
    """None for one that is left out."""
    outputs: tuple[Tensor, ...]
    options: Mapping[str, Option]
    """By the schema's names. A custom operator's bytes are under "custom"."""
    flaw: str = ""
    """Why it cannot be read."""


@dataclass(frozen=True, eq=False)
class Subgraph:
    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]


class Signature(NamedTuple):
    subgraph: Subgraph
    inputs: Mapping[str, Tensor]


class Contents(NamedTuple):
    subgraphs: tuple[Subgraph, ...]
    signatures: Mapping[str, Signature]
