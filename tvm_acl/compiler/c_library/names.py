"""Users' names as C identifiers. No other text of theirs reaches the generated code."""

import re
from collections.abc import Iterable

from tvm_acl.core.errors import brief, require

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,99}")


def checked_name(name: str) -> str:
    require(
        isinstance(name, str) and _IDENTIFIER.fullmatch(name) and name.lower() != "tvm_acl_pool",
        f"name {brief(name)} must be a C identifier of at most 100 characters, "
        f"such as {identifier(str(name))!r}",
    )
    return name


def identifier(text: str) -> str:
    cleaned = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:80]
    return cleaned if cleaned[:1].isalpha() else f"x{cleaned}"


def identifiers(texts: Iterable[str]) -> list[str]:
    """Distinct even in upper case, as macros have them."""
    names: list[str] = []
    for text in texts:
        name, number = identifier(text), 1
        while name.upper() in map(str.upper, names):
            number += 1
            name = f"{identifier(text)}_{number}"
        names.append(name)
    return names
