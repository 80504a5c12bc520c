"""Sequential: operators chained into one module. Its members may be workloads, and it is one."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from tvm_acl.core.errors import Status, ValidationError, brief, require
from tvm_acl.core.graph import Graph, Node
from tvm_acl.core.parse import Given
from tvm_acl.core.tensor_info import TensorInfo, extents
from tvm_acl.ops import checks
from tvm_acl.ops.elementwise.chains import with_chains_joined
from tvm_acl.ops.graph.catalog import OPERATORS, described
from tvm_acl.ops.operator import Operator, Stage


@dataclass(frozen=True, init=False)
class Sequential:
    """Each operator's `dst` is the first input of the next.

    The other inputs keep their names. Where operators share a name, each gets its operator's
    position as a suffix: `b_0`, `b_2`.
    """

    name: ClassVar[str] = "sequential"

    ops: tuple[Operator, ...]

    def __init__(self, ops: Iterable[Given]) -> None:
        require(isinstance(ops, Iterable), f"ops must be a list of operators, not {brief(ops)}")
        chain: list[Operator] = []
        for position, item in enumerate(ops):
            try:
                op = from_dict(item) if isinstance(item, dict) else item
                require(isinstance(op, Operator | Sequential), f"{brief(op)} is not an operator")
                members = op.ops if isinstance(op, Sequential) else (op,)
                if chain:
                    _check_feeds(chain[-1].dst, members[0])
            except ValidationError as error:
                raise ValidationError(f"ops[{position}]: {error}") from None
            chain += members
        require(chain, "a Sequential needs at least one operator")
        object.__setattr__(self, "ops", tuple(chain))

    @classmethod
    def validate(cls, *args: Given, **kwargs: Given) -> Status:
        try:
            cls(*args, **kwargs)
        except (ValueError, TypeError) as error:
            return Status(False, str(error))
        return Status()

    @classmethod
    def tensor_fields(cls) -> tuple[str, ...]:
        return ()

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return dict(self.graph().inputs)

    @property
    def dst(self) -> TensorInfo:
        return self.ops[-1].dst

    def stages(self, target: Given = "host") -> tuple[Stage, ...]:
        return tuple(stage for op in self.ops for stage in op.stages(target))

    def graph(self) -> Graph:
        free = [list(op.inputs)[1 if position else 0 :] for position, op in enumerate(self.ops)]
        uses = collections.Counter(name for names in free for name in names)
        nodes: list[Node] = []
        inputs: dict[str, TensorInfo] = {}
        for position, (op, names) in enumerate(zip(self.ops, free, strict=True)):
            feeds = {name: name if uses[name] == 1 else f"{name}_{position}" for name in names}
            inputs |= {feed: op.inputs[name] for name, feed in feeds.items()}
            if nodes:
                feeds[next(iter(op.inputs))] = nodes[-1].output
            output = "dst" if position == len(self.ops) - 1 else f"dst_{position}"
            nodes.append(Node(f"{position}.{op.name}", op, feeds, {"dst": output}))
        return Graph(tuple(with_chains_joined(nodes)), inputs, {"dst": self.dst})

    def to_dict(self) -> dict[str, Given]:
        return {"op": self.name, "ops": [op.to_dict() for op in self.ops]}


def from_dict(workload: dict[str, Given]) -> Operator | Sequential:
    """The operator that `{"op": name, ...constructor keywords}` describes."""
    kinds: dict[str, type[Operator | Sequential]] = {**OPERATORS, Sequential.name: Sequential}
    return described(workload, kinds)


def _check_feeds(previous: TensorInfo, op: Operator) -> None:
    name, info = next(iter(op.inputs.items()))
    require(
        extents(previous.shape) == extents(info.shape),
        f"{name} has shape {info.shape}, but the operator before gives {previous.shape}",
    )
    require(
        None in (previous.layout, info.layout) or previous.layout == info.layout,
        f"{name} is {info.layout}, but the operator before gives {previous.layout}",
    )
    pair = {"the previous dst": previous, name: info}
    (checks.same_meaning if previous.scales and info.scales else checks.same_type)(**pair)
    if previous.dtype.is_fixed_point:
        checks.same_meaning(**pair)
