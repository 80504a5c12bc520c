"""What a converter is.

It is a function of the emitter and then a node's inputs, where None is one that was left out. Its
keywords are the attributes that it takes, with their defaults: any other is refused, and so is a
value outside a `Literal`. One that needs more than that asks for the keyword `node`.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args, get_origin

import onnx

from tvm_acl.core.errors import ValidationError, brief, require
from tvm_acl.models.readers.table import Table
from tvm_acl.models.readers.values import Value, integers

NEWEST_OPSET = 29

Attribute: TypeAlias = Any
"""A number, a string, an array, a graph, or a tuple of them."""
Ints: TypeAlias = Sequence[int]
Convert: TypeAlias = Callable[..., Value | list[Value]]
"""A list is several outputs, and a tuple is one: a sequence of tensors."""

CONVERTERS: Table[Convert] = Table("opset", NEWEST_OPSET)
reads = CONVERTERS.reads
_TWINS: dict[Convert, Convert] = {}


def reads_microsoft(*operators: str, limits: str = "") -> Callable[[Convert], Convert]:
    """ONNX Runtime's own operators."""
    return reads(*(f"com.microsoft.{name}" for name in operators), until=1, limits=limits)


@dataclass(frozen=True)
class Node:
    operator: str
    """Without its domain."""
    opset: int
    outputs: Sequence[str]
    run: Callable[[onnx.GraphProto], list[Value]]
    """Reads a subgraph, which sees the tensors around this node."""
    quantization: MutableMapping[Value, tuple[float, int]]
    """ONNX gives a scale and a zero point to a conversion. Here they go with its 8-bit tensor."""


def shares_attributes(twin: Convert) -> Callable[[Convert], Convert]:
    """For a converter that hands its `**keywords` on to `twin`."""

    def enter(convert: Convert) -> Convert:
        _TWINS[convert] = twin
        return convert

    return enter


def check_call(convert: Convert, inputs: Sequence[str], given: Mapping[str, Attribute]) -> None:
    """All that can be checked without the operands."""
    operands, keywords = _parameters(convert)
    faults = [f"its attribute {brief(x)} is not supported" for x in given if x not in keywords]
    for name, keyword in keywords.items():
        choices = get_args(keyword.annotation) if get_origin(keyword.annotation) is Literal else ()
        if name in given and choices and given[name] not in choices:
            faults.append(f"{name}={brief(given[name])} is not supported")
        if name not in given and keyword.default is keyword.empty:
            faults.append(f"it lacks the attribute {name}")
    for position, operand in enumerate(operands):
        is_needed = operand.default is operand.empty and operand.kind != operand.VAR_POSITIONAL
        if is_needed and not any(inputs[position : position + 1]):
            faults.append(f"it lacks its input {position + 1}")
    if not any(operand.kind == operand.VAR_POSITIONAL for operand in operands):
        extra = range(len(operands), len(inputs))
        faults += [
            f"its input {position + 1} is not supported" for position in extra if inputs[position]
        ]
    if faults:
        raise ValidationError("; ".join(faults))


def wants_node(convert: Convert) -> bool:
    return "node" in _signature(convert).parameters


def either(attribute: Ints | None, operand: Value | None, role: str) -> Ints | None:
    """Integers that older opsets give as an attribute, and newer ones as an input."""
    require(attribute is None or operand is None, f"it has its {role} twice")
    return attribute if operand is None else integers(operand, role)


_signature = functools.cache(inspect.signature)


@functools.cache
def _parameters(convert: Convert) -> tuple[list[inspect.Parameter], dict[str, inspect.Parameter]]:
    _, *all_but_emit = _signature(convert).parameters.values()
    keywords = {x.name: x for x in all_but_emit if x.kind == x.KEYWORD_ONLY and x.name != "node"}
    if convert in _TWINS:
        keywords |= _parameters(_TWINS[convert])[1]
    return [x for x in all_but_emit if x.kind < x.KEYWORD_ONLY], keywords
