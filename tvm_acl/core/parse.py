"""Users' loosely typed values, checked and made canonical."""

import numbers
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tvm_acl.core.errors import ValidationError, WrongType, brief, require, unknown

Given = Any
"""What a user passed, before it is checked."""

T = TypeVar("T")

FLOAT32_MAX = float(np.finfo(np.float32).max)
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


def is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def integer(name: str, value: Given, low: int = INT32_MIN, high: int = INT32_MAX) -> int:
    whole = isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer())
    if not whole or isinstance(value, bool):
        raise ValidationError(f"{name} must be an integer, not {brief(value)}")
    require(value >= low, f"{name} must be at least {low}, not {brief(int(value))}")
    require(value <= high, f"{name} must be at most {high}, not {brief(int(value))}")
    return int(value)


def integers(
    name: str, values: Given, low: int = INT32_MIN, high: int = INT32_MAX
) -> tuple[int, ...]:
    """A sequence of integers; a lone integer is a sequence of one."""
    items = values if is_sequence(values) else [values]
    return tuple(integer(name, item, low, high) for item in items)


def pair(name: str, value: Given, low: int = 1) -> tuple[int, int]:
    """`(h, w)`, or one integer for both."""
    items = integers(name, value, low)
    require(len(items) in (1, 2), f"{name} must be an integer or (h, w), not {brief(value)}")
    return items[0], items[-1]


def real(name: str, value: Given) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise ValidationError(f"{name} must be a number, not {brief(value)}")
    number: Given = value.item() if isinstance(value, np.generic) else value
    require(abs(number) <= FLOAT32_MAX, f"{name} must be finite in F32, not {brief(value)}")
    return float(number)


def boolean(name: str, value: Given) -> bool:
    require(isinstance(value, bool | np.bool_), f"{name} must be true or false, not {brief(value)}")
    return bool(value)


def path(name: str, value: Given) -> Path:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str):
        raise WrongType(f"{name} must be a path, not {brief(value)}")
    require("\0" not in text, f"{name} must be a path, but {brief(text)} has a null character")
    return Path(text)


def instance(name: str, value: Given, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise WrongType(f"{name} must be a {kind.__name__}, not {brief(value)}")
    return value


def choice(kind: str, value: Given, choices: Iterable[str]) -> str:
    """The one of `choices` that `value` spells, in any letter case."""
    by_lower = {option.lower(): option for option in choices}
    if isinstance(value, str) and value.strip().lower() in by_lower:
        return by_lower[value.strip().lower()]
    raise unknown(kind, value, by_lower.values())


def keywords(what: str, value: Given, known: Iterable[str]) -> dict[str, Given]:
    """A JSON object whose keys, in any letter case, are among `known`."""
    require(isinstance(value, dict), f"{what} must be an object, not {brief(value)}")
    names = list(known)
    result: dict[str, Given] = {}
    for key, item in value.items():
        name = choice(f"{what} key", key, names)
        require(name not in result, f"{what} gives {name!r} twice")
        result[name] = item
    return result
