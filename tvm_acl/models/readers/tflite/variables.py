"""What outlasts a call: variable tensors, resource variables and hash tables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tvm_acl.core.errors import brief, require
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.imported import Carried
from tvm_acl.models.readers.tflite.file.contents import Operator, Subgraph, Tensor
from tvm_acl.models.readers.values import Array, Value, constant, dtype_of, spelled


class Handle(NamedTuple):
    """The value of a tensor whose type is "resource"."""

    name: str
    container: str = ""


Variable = Tensor | Handle


def handle_of(var_handle: Operator) -> Handle:
    options = var_handle.options
    return Handle(str(options.get("shared_name") or ""), str(options.get("container") or ""))


class Variables:
    """One that a call reads before it writes it is state: a parameter, and a result."""

    def __init__(self, emit: Emitter, subgraphs: Sequence[Subgraph]) -> None:
        self.is_initializing = False
        """Within the subgraph that only the first call runs."""
        self.writes = 0
        self.tables: dict[Handle, dict[object, object]] = {}
        self._emit = emit
        self._assigned = set(_assigned(subgraphs))
        self._taken = {x.name for graph in subgraphs for x in (*graph.inputs, *graph.outputs)}
        self._first: dict[Variable, Array] = {}
        self._current: dict[Variable, Value] = {}
        self._parameters: dict[Variable, str] = {}

    def has(self, variable: Variable) -> bool:
        return variable in self._current or variable in self._first

    def start(self, variable: Variable, value: Array) -> None:
        require(variable not in self._current, f"{brief(variable.name)} is used before it is set")
        self._first[variable] = value

    def read(self, variable: Variable) -> Value:
        if variable in self._current:
            return self._current[variable]
        first = self._first[variable]
        may_change = isinstance(variable, Tensor) or self._assigned & {variable, None}
        if self.is_initializing or not may_change:
            return first
        name = self._parameters[variable] = self._fresh(variable.name or "variable")
        self._current[variable] = self._emit.input(name, first.shape, dtype_of(first))
        return self._current[variable]

    def write(self, variable: Variable, value: Value) -> None:
        self.writes += 1
        if self.is_initializing:
            self.start(variable, constant(value, "first value"))
            return
        if variable in self._parameters:
            before, after = spelled(self._first[variable]), spelled(value)
            require(before == after, f"it changes {brief(variable.name)} from {before} to {after}")
        self._current[variable] = value

    def state(self) -> tuple[dict[str, Carried], list[tuple[str, Value]]]:
        """What each parameter of state holds, and the results that are their next values."""
        carried, results = {}, []
        for variable, name in self._parameters.items():
            first, result = self._first[variable], self._fresh(f"{name}/next")
            carried[name] = Carried(result, first if first.any() else None)
            results.append((result, self._current[variable]))
        return carried, results

    def _fresh(self, name: str) -> str:
        while name in self._taken:
            name += f"_{len(self._taken)}"
        self._taken.add(name)
        return name


def _assigned(subgraphs: Sequence[Subgraph]) -> Iterator[Handle | None]:
    """The resource variables that any call may set. None is one that a subgraph is handed."""
    operators = (operator for graph in subgraphs for operator in graph.operators)
    once = {x.options.get("init_subgraph_index") for x in operators if x.kind == "CALL_ONCE"}
    for graph in (graph for number, graph in enumerate(subgraphs) if number not in once):
        handles: dict[Tensor | None, Handle] = {}
        for operator in graph.operators:
            if operator.kind == "VAR_HANDLE":
                handles |= dict.fromkeys(operator.outputs, handle_of(operator))
            elif operator.kind == "ASSIGN_VARIABLE":
                yield from map(handles.get, operator.inputs[:1])
