"""How many terms of a product are added up in turn. Longer sums are taken in blocks."""

import math

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.ops.matmul.layout import Extents, Tiling

HALF_TERMS = 256
"""The most terms that are summed in F16 before the sum is widened."""
SINGLE_TERMS = 8192
"""The most that an F32 sum takes without blocks."""
_SINGLE_BLOCK = 1024


def depth_block(extents: Extents, tiling: Tiling, wanted: int = 0) -> int:
    """The steps in each of equal blocks that are at most `wanted` deep; 0 for no blocks.

    Floats get blocks unasked where their rounding errors would pile up.
    """
    wanted = min(filter(None, (wanted, _deepest_block(extents, tiling))), default=0)
    if not wanted or extents.terms <= wanted:
        return 0
    steps = ceil_div(extents.depth, tiling.step_depth)
    return ceil_div(steps, ceil_div(steps, max(1, wanted // tiling.step_depth)))


def _deepest_block(extents: Extents, tiling: Tiling) -> int:
    """0 for any depth. In F32, the blocks are no more in number than the terms of each."""
    if tiling.sum_type == "float16":
        return HALF_TERMS
    lanes = tiling.unit.depth if tiling.along_depth else 1
    in_turn = extents.terms // lanes
    if tiling.sum_type != "float32" or in_turn <= SINGLE_TERMS:
        return 0
    return lanes * max(_SINGLE_BLOCK, math.isqrt(in_turn))
