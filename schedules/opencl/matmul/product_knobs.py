"""The knobs of the GEMM core on OpenCL: their defaults, their space, and the layout they imply."""

from dataclasses import dataclass, replace

from tvm_acl.core import parse
from tvm_acl.core.arithmetic import ceil_div, round_up
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops.matmul.gemm import GEMM
from tvm_acl.ops.matmul.layout import Extents, Tiling, Unit
from tvm_acl.ops.matmul.product import ProductOperator
from tvm_acl.schedules.common.long_sums import HALF_TERMS, depth_block
from tvm_acl.schedules.opencl.steps import gpu_of, power_of_two_from, power_of_two_up_to
from tvm_acl.schedules.schedule import Job, Space

LANES = 4
"""The rows, and the columns, that are adjacent in a work-item's tile."""
DOT = 4
"""The bytes that one dot product takes of each operand."""

_BUSY_GROUPS = 96
"""The work-groups that it takes to occupy a large GPU."""
_Pair = tuple[int, int]
_SHARED_TILES: tuple[tuple[_Pair, _Pair], ...] = (
    ((8, 8), (8, 16)), ((8, 4), (8, 16)), ((4, 4), (8, 16)), ((2, 4), (8, 8)), ((1, 4), (16, 8)),
)  # fmt: skip
"""Tiles and their groups, from the one that loads least for each product."""


@dataclass(frozen=True)
class ProductKnobs:
    local_memory: bool
    """Does a work-group fetch its operands together? If not, each work-item loads its own."""
    tile: _Pair
    """The rows and the columns of sums in a work-item's registers."""
    group: _Pair
    """The work-items of a work-group, along the rows and along the columns."""
    depth: int
    """Of the operands that are fetched at a time."""
    prefetch: bool
    """With local memory: load the next operands while these are multiplied."""
    pack_rhs: bool
    """Copy the right operand into the order in which it is read, with a kernel of its own."""


def default_knobs(job: Job[ProductOperator]) -> ProductKnobs:
    gpu, extents, (lhs, _) = gpu_of(job.target), job.op.extents, factors(job.op)
    pack_rhs = not isinstance(job.op, GEMM) or list(job.op.inputs)[1] in job.constants
    if gpu.family == "mali":
        columns = 8 if lhs.dtype.is_float and lhs.dtype.size == 2 else 4
        tile = _fitted((4, columns), extents)
        group = _narrowed((16, 4), tile, extents, gpu.work_items)
        return ProductKnobs(
            False, tile, group, _depth(job.op, 16 // lhs.dtype.size), False, pack_rhs
        )

    for tile, group in _SHARED_TILES:
        tile = _fitted(tile, extents)
        group = _narrowed(group, tile, extents, gpu.work_items)
        if _count_groups(extents, tile, group) >= _BUSY_GROUPS:
            break
    # A small tile has registers to spare, and too little work in a shallow step to hide a fetch.
    words = 16 if tile[0] * tile[1] > 16 else 64
    breadth = tile[0] * group[0] + LANES + tile[1] * group[1]
    words = min(words, power_of_two_up_to(gpu.local_memory // (4 * breadth)))
    depth = _depth(job.op, words * (1 if lhs.dtype.is_float else DOT))
    return ProductKnobs(True, tile, group, depth, True, pack_rhs)


def knob_space(job: Job[ProductOperator]) -> Space:
    default, extents, most = default_knobs(job), job.op.extents, gpu_of(job.target).work_items
    tiles = [(4, 4), (8, 4), (8, 8), (16, 8), (4, 8), (2, 4), (1, 4)]
    groups = [(8, 16), (16, 16), (8, 8), (16, 8), (16, 4), (4, 16), (8, 4)]
    options: dict[str, list[object]] = {
        "tile": [_fitted(tile, extents) for tile in tiles],
        "group": [_narrowed(group, default.tile, extents, most) for group in groups],
        "depth": [_depth(job.op, n) for n in (default.depth // 2, default.depth * 2)],
        "prefetch": [False, True],
        "pack_rhs": [False, True],
        "local_memory": [False, True],
    }
    return {name: [*dict.fromkeys([getattr(default, name), *x])] for name, x in options.items()}


def tiling_of(op: ProductOperator, target: Target, knobs: ProductKnobs) -> Tiling:
    """With local memory, a tile of the definition is a work-group's. Each of its units holds up to
    4 by 4 sums of every work-item, so that neighbours read neighbouring vectors."""
    _check(op, knobs)
    storage = factors(op)[0].dtype.storage
    if "float" not in storage:
        operands, sums = "int8", "int32"
    else:
        operands = sums = "float32" if knobs.local_memory else storage
    (rows, columns), (down, across) = knobs.tile, knobs.group if knobs.local_memory else (1, 1)
    lanes = LANES * (2 if sums == "float16" else 1)
    unit = Unit(min(rows, LANES) * down, min(columns, lanes) * across, knobs.depth)
    tiling = Tiling(rows * down, columns * across, unit, operands, operands, sums)
    return replace(tiling, depth_block=depth_block(op.extents, tiling))


def factors(op: ProductOperator) -> tuple[TensorInfo, TensorInfo]:
    lhs, rhs, *_ = op.inputs.values()
    return lhs, rhs


def _check(op: ProductOperator, knobs: ProductKnobs) -> None:
    for name, most in (("tile", 16), ("group", 1024)):
        sizes = parse.integers(f"knob {name}", getattr(knobs, name), 1, most)
        require(
            len(sizes) == 2 and all(size.bit_count() == 1 for size in sizes),
            f"knob {name} must be two powers of two, not {sizes}",
        )
    step = 1 if factors(op)[0].dtype.is_float else DOT
    require(
        step <= knobs.depth <= HALF_TERMS and knobs.depth.bit_count() == 1,
        f"knob depth must be a power of two from {step} to {HALF_TERMS}, not {knobs.depth}",
    )


def _depth(op: ProductOperator, wanted: int) -> int:
    """The largest, up to `wanted`, that adds no more than a quarter in zeros."""
    least = 1 if factors(op)[0].dtype.is_float else DOT
    depth, needed = min(max(least, wanted), HALF_TERMS), op.extents.depth
    while depth > max(least, LANES) and round_up(needed, depth) > 1.25 * needed:
        depth //= 2
    return depth


def _fitted(tile: _Pair, extents: Extents) -> _Pair:
    rows, columns = tile
    return min(rows, power_of_two_from(extents.rows)), min(
        columns, power_of_two_from(extents.columns)
    )


def _narrowed(group: _Pair, tile: _Pair, extents: Extents, most: int) -> _Pair:
    """No larger than the product. What one axis cannot use goes to the other."""
    size = min(group[0] * group[1], power_of_two_up_to(most))
    down, across = (
        power_of_two_from(ceil_div(n, x)) for n, x in zip(extents[1:3], tile, strict=True)
    )
    wide = min(across, size, max(group[1], size // down))
    return min(down, size // wide), wide


def _count_groups(extents: Extents, tile: _Pair, group: _Pair) -> int:
    down = ceil_div(extents.rows, tile[0] * group[0])
    return extents.batches * down * ceil_div(extents.columns, tile[1] * group[1])
