"""Activations, which are all clamps: `(low, high)` in real units."""

import math

from tvm_acl.core import parse
from tvm_acl.core.errors import brief, require
from tvm_acl.core.parse import Given
from tvm_acl.core.quantization import Bounds
from tvm_acl.ops.arithmetic.primitives import at_least, at_most
from tvm_acl.ops.indexing import Expr

_NAMED = {"relu": (0.0, math.inf), "relu6": (0.0, 6.0)}


def parse_activation(value: Given) -> Bounds | None:
    """From a name or a pair. None, or an infinity, leaves that end open."""
    if value is None:
        return None
    if isinstance(value, str):
        return _NAMED[parse.choice("activation", value, _NAMED)]
    require(
        parse.is_sequence(value) and len(value) == 2,
        f"activation must be 'relu', 'relu6' or (low, high), not {brief(value)}",
    )
    low, high = _bound(value[0], -math.inf), _bound(value[1], math.inf)
    require(low <= high, f"activation's low bound {low} is above its high bound {high}")
    return None if (low, high) == (-math.inf, math.inf) else (low, high)


def _bound(end: Given, open_end: float) -> float:
    if end is None or (not parse.is_sequence(end) and end == open_end):
        return open_end
    return parse.real("an activation's bound", end)


def activate(value: Expr, bounds: Bounds | None) -> Expr:
    """Clamp a float. NaN stays NaN."""
    low, high = bounds or (-math.inf, math.inf)
    if low > -math.inf:
        value = at_least(value, low)
    return at_most(value, high) if high < math.inf else value
