"""Workload files: JSON that holds one workload, or a list of them."""

import json
from dataclasses import dataclass
from pathlib import Path

from tvm_acl.core import parse
from tvm_acl.core.errors import ValidationError, brief, require
from tvm_acl.core.parse import Given
from tvm_acl.ops.graph.sequential import Sequential, from_dict
from tvm_acl.ops.operator import Operator

FORMAT = 1
"""The version of a workload that gives no "format"."""
MAX_FILE_SIZE = 64 * 2**20


@dataclass(frozen=True)
class Workload:
    name: str
    op: Operator | Sequential
    constants: frozenset[str]
    """The inputs whose values are fixed when the module is built."""


def read_workloads(path: str | Path) -> list[Workload]:
    """Errors name the file, and the workload within it."""
    try:
        document = _read_json(Path(path))
        entries = document if isinstance(document, list) else [document]
        require(entries, "the list holds no workloads")
        return [_workload(entry, number, len(entries)) for number, entry in enumerate(entries, 1)]
    except ValidationError as error:
        raise ValidationError(f"{path}: {error}") from None


def _read_json(path: Path) -> Given:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_SIZE + 1)
    except OSError as error:
        raise ValidationError(f"cannot be read: {error.strerror}") from None
    require(len(content) <= MAX_FILE_SIZE, f"a workload file's limit is {MAX_FILE_SIZE >> 20} MiB")
    require(content.strip(), "the file is empty")
    try:
        try:
            text = content.decode(json.detect_encoding(content))
        except UnicodeDecodeError:
            raise ValidationError("not a workload file: it is not UTF-8 or UTF-16 text") from None
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        cause = "the file is cut short" if cut else error.msg
        place = f"line {error.lineno}, column {error.colno}"
        raise ValidationError(f"not valid JSON at {place}: {cause}") from None
    except RecursionError:
        raise ValidationError("not a workload file: it is nested too deeply") from None
    except ValueError as error:
        raise ValidationError(str(error)) from None


def _without_repeats(pairs: list[tuple[str, Given]]) -> dict[str, Given]:
    result: dict[str, Given] = {}
    for key, value in pairs:
        require(key not in result, f"the key {brief(key)} is given twice in one object")
        result[key] = value
    return result


def _workload(entry: Given, number: int, count: int) -> Workload:
    keys = {key.strip().lower(): v for key, v in entry.items()} if isinstance(entry, dict) else {}
    name = keys.get("name")
    try:
        require(name is None or isinstance(name, str), f"name must be text, not {brief(name)}")
        version = parse.integer("format", keys.get("format", FORMAT), 1)
        require(version <= FORMAT, f"format {version} needs a newer tvm-acl; this reads {FORMAT}")
        op = from_dict(entry)
        listed = keys.get("constants") or []
        names = listed if isinstance(listed, list) else [listed]
        constants = frozenset(parse.choice("constant", item, op.graph().inputs) for item in names)
    except ValidationError as error:
        label = brief(name) if name else number
        raise ValidationError(f"workload {label}: {error}") from None
    return Workload(name or (op.name if count == 1 else f"{op.name}-{number}"), op, constants)
