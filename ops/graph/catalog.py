"""Operators from workloads."""

import dataclasses
import importlib
from typing import Any

from tvm_acl.core import parse
from tvm_acl.core.catalog import OPERATORS
from tvm_acl.core.errors import ValidationError, brief, require
from tvm_acl.core.tensor_info import TensorInfo

ANNOTATIONS = ("name", "constants", "format")
"""Keys that a workload file may add to a workload. They are not the operator's concern."""

_TENSOR_KEYS = [field.name for field in dataclasses.fields(TensorInfo)]


def from_dict(workload: dict[str, Any]) -> Any:
    """The operator that `{"op": name, ...constructor keywords}` describes."""
    require(isinstance(workload, dict), f"a workload must be an object, not {brief(workload)}")
    names = [value for key, value in workload.items() if str(key).strip().lower() == "op"]
    require(names, 'a workload needs the key "op", such as "op": "gemm"')
    name = parse.choice("op", names[0], OPERATORS)
    home, _, title = OPERATORS[name].rpartition(".")
    kind = getattr(importlib.import_module(f"tvm_acl.ops.{home}"), title)
    fields = {field.name: field for field in dataclasses.fields(kind)}
    given = parse.keywords(name, workload, [*fields, "op", *ANNOTATIONS])
    arguments = {key: value for key, value in given.items() if key in fields}
    for key, field in fields.items():
        require(
            key in arguments or field.default is not dataclasses.MISSING, f"{name} needs {key!r}"
        )
        if key in (*kind._operands, "dst") and arguments.get(key) is not None:
            arguments[key] = _tensor(key, arguments[key])
    return kind(**arguments)


def _tensor(name: str, description: Any) -> TensorInfo:
    if isinstance(description, TensorInfo):
        return description
    try:
        return TensorInfo(**parse.keywords("tensor", description, _TENSOR_KEYS))
    except ValidationError as error:
        raise ValidationError(f"{name}: {error}") from None
