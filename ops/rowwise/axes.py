"""The axes that an operator reduces."""

import itertools
from collections.abc import Sequence

from tvm_acl.core import parse
from tvm_acl.core.errors import brief, require
from tvm_acl.core.parse import Given


def parse_axes(axis: Given, shape: tuple[int, ...]) -> tuple[int, ...]:
    """From one axis or several, as NumPy counts them, to positive ones in order."""
    rank, given = len(shape), axis if parse.is_sequence(axis) else [axis]
    axes = [parse.integer(f"axis, for shape {shape},", x, -rank, rank - 1) % rank for x in given]
    require(
        0 < len(axes) == len(set(axes)),
        f"axis must name at least one axis, and none twice; not {brief(axis)}",
    )
    return tuple(sorted(axes))


def runs_of(axes: Sequence[int]) -> list[list[int]]:
    """Sorted axes, with the adjacent ones together."""
    runs = itertools.groupby(enumerate(axes), lambda pair: pair[1] - pair[0])
    return [[axis for _, axis in run] for _, run in runs]
