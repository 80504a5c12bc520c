"""An operator's table of options, whichever it is, as a dict."""

import functools
import re
import sys
from collections.abc import Mapping
from typing import Any

import flatbuffers
import tflite

from tvm_acl.models.readers.tflite.file.contents import Option

Table = Any
"""An object of the schema's generated classes."""

_FIRST_SLOT, _SLOT_SIZE = 4, 2


def names_in(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}


_UNIONS = names_in(tflite.BuiltinOptions), names_in(tflite.BuiltinOptions2)


def options_of(operator: Table) -> Mapping[str, Option] | None:
    """None if it sets an option that is newer than the schema, which may change its meaning."""
    codes = operator.BuiltinOptionsType(), operator.BuiltinOptions2Type()
    places = operator.BuiltinOptions(), operator.BuiltinOptions2()
    for names, code, place in zip(_UNIONS, codes, places, strict=True):
        if not code or place is None:
            continue
        if code not in names:
            return None
        kind = getattr(tflite, names[code])
        if _sets_a_slot_after(place, _slots(kind)):
            return None
        table = kind()
        table.Init(place.Bytes, place.Pos)
        return {name: _value(table, field) for name, field in _fields(kind).items()}
    return {}


@functools.cache
def _fields(kind: type) -> dict[str, str]:
    """For each of the schema's names, the generated method's."""
    others = re.compile(r"_.*|Init|GetRootAs.*|.*(BufferHasIdentifier|AsNumpy|Length|IsNone)")
    methods = (name for name in vars(kind) if not others.fullmatch(name))
    return {re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name for name in methods}


def _value(table: Table, field: str) -> Option:
    if f"{field}AsNumpy" in vars(type(table)):
        is_absent = getattr(table, f"{field}IsNone")()
        return () if is_absent else tuple(getattr(table, f"{field}AsNumpy")().tolist())
    value: Option | None = getattr(table, field)()
    return value.decode(errors="replace") if isinstance(value, bytes) else value or 0


@functools.cache
def _slots(kind: type) -> int:
    """Deprecated fields keep their slots, so only the generated writer knows the count."""
    builder = flatbuffers.Builder(0)
    sys.modules[kind.__module__].Start(builder)
    return len(builder.current_vtable)


def _sets_a_slot_after(place: Table, known: int) -> bool:
    vtable = place.Pos - place.Get(flatbuffers.number_types.SOffsetTFlags, place.Pos)
    size = place.Get(flatbuffers.number_types.VOffsetTFlags, vtable)
    return any(map(place.Offset, range(_FIRST_SLOT + _SLOT_SIZE * known, size, _SLOT_SIZE)))
