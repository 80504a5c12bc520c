"""Users' names as C identifiers. No other text of theirs reaches the generated code."""

import re
from collections.abc import Iterable

from tvm_acl.core.errors import brief, require

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")
_RESERVED = ("tvm_acl_pool", "c", "gcc", "m", "features", "pthread", "stddef", "stdint", "stdlib")
"""NAME.h or libNAME.a would hide a file that every program that uses the library needs."""


def checked_name(name: str) -> str:
    require(
        isinstance(name, str) and _IDENTIFIER.fullmatch(name),
        f"name {brief(name)} must be a C identifier of at most 100 characters, "
        f"such as {identifier(str(name))!r}",
    )
    require(name.lower() not in _RESERVED, f"name {name!r} would hide a system header or library")
    return name


def library_names(texts: Iterable[str]) -> list[str]:
    """Distinct, and fit for `checked_name`."""
    return identifiers([*_RESERVED, *texts])[len(_RESERVED) :]


def identifier(text: str) -> str:
    cleaned = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:80]
    return cleaned if cleaned[:1].isalpha() else f"x{cleaned}"


def identifiers(texts: Iterable[str]) -> list[str]:
    """Distinct even in upper case, as macros have them."""
    names: dict[str, str] = {}
    for text in texts:
        name, number = identifier(text), 1
        while name.upper() in names:
            number += 1
            name = f"{identifier(text)}_{number}"
        names[name.upper()] = name
    return list(names.values())
