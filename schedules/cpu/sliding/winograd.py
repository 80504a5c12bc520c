"""Three passes: transform the image, multiply at each point on the GEMM core, transform back.

Where the transformed filters fit in L2, a band of a few rows of tiles goes through all three passes
at a time. Otherwise a small image goes whole, so that the filters are read only once, and a large
one in bands tall enough to be worth reading them for.

A transform takes one tile and one vector of channels at a time, as straight-line code, so what
lies between its two axes stays in registers as far as they reach.
"""

import dataclasses
import math
from dataclasses import dataclass

from tvm import s_tir

from tvm_acl.core import parse
from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.ops.matmul.product import BLOCKS, ProductOperator
from tvm_acl.ops.sliding.gemm_convolution import GEMMConvolution
from tvm_acl.ops.sliding.winograd import TRANSFORMS, Winograd, usable_tiles
from tvm_acl.schedules.common.reshaping import last_loops
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.matmul import product_knobs
from tvm_acl.schedules.cpu.matmul.product import schedule_core
from tvm_acl.schedules.cpu.sliding.image_copy import BandKnobs, copy_image, is_large
from tvm_acl.schedules.schedule import Job
from tvm_acl.schedules.steps import Loop, pack, share_outer, vectorize_tile

DIRECT = (1, 1)

_TRANSFORM_SLOTS = 7
"""For one vector at one point: both axes' arithmetic, and the trip through memory."""
_BAND_ALLOWANCE = 1.03
"""The extra issue slots that staying in cache is worth."""
_FILTER_SLOTS = 3
"""For one tap of one filter's channel, at one point."""


@dataclass(frozen=True)
class WinogradKnobs(BandKnobs):
    winograd: tuple[int, int]
    """The outputs in one tile. (1, 1) is the direct algorithm."""


def layout_of(op: GEMMConvolution, target: Target, knobs: WinogradKnobs) -> Winograd:
    tiles = [DIRECT, *usable_tiles(op)]
    require(knobs.winograd in tiles, f"knob winograd must be one of {tiles}")
    whole, most = Winograd(op, knobs.winograd), parse.integer("knob band", knobs.band, 0)
    layout = Winograd(op, whole.tile, max((n for n in _bands(whole) if n <= most), default=0))
    tiling = product_knobs.tiling_of(layout, target, knobs)
    return dataclasses.replace(layout, tiling=tiling, copies_bands=is_large(op))


def schedule_winograd(
    sch: s_tir.Schedule, op: GEMMConvolution, target: Target, knobs: WinogradKnobs
) -> None:
    layout, isa = layout_of(op, target, knobs), isa_of(target)
    assert layout.tiling is not None
    band = _gather(sch, layout, isa.lanes("float32"))
    instruction = product_knobs.instruction_of(op, target, knobs)
    if layout.band:
        pack(sch, BLOCKS.result, band)
    schedule_core(sch, isa, instruction, layout.tiling, knobs, None)
    spread = (
        pack(sch, TRANSFORMS.spread_x, band) if layout.band else sch.get_loops(TRANSFORMS.spread_x)
    )
    _spread(sch, layout, spread, isa.lanes("float32"))
    copy_image(sch, op, isa, band if layout.copy.band else None)


def _spread(sch: s_tir.Schedule, layout: Winograd, loops: list[Loop], lanes: int) -> None:
    point, tile, channel = loops
    vector, lane = sch.split(channel, [None, lanes])
    sch.reorder(tile, vector, point, lane)
    if not layout.band:
        sch.parallel(tile)
    vectorize_tile(sch, [*sch.split(point, layout.points), lane], lanes)
    *_, i, j, lane = pack(sch, TRANSFORMS.spread_y, vector)
    sch.reorder(j, i)
    vectorize_tile(sch, [j, i, lane], lanes)


def _gather(sch: s_tir.Schedule, layout: Winograd, lanes: int) -> Loop:
    """Returns the loop over the bands of an image."""
    n, *axes = layout.op.image.coordinates(*last_loops(sch, "dst", 4))
    (down, y), (across, x), (vector, lane) = (
        sch.split(loop, [None, size])
        for loop, size in zip(axes, (*layout.tile, lanes), strict=True)
    )
    sch.reorder(n, down, across, vector, y, x, lane)
    band, _ = sch.split(down, [None, layout.band or 1])
    share_outer(sch, [n, band])
    vectorize_tile(sch, [y, x, lane], lanes)
    vectorize_tile(sch, pack(sch, TRANSFORMS.gathered_x, vector), lanes)
    *_, y, j, lane = pack(sch, TRANSFORMS.gathered_y, vector)
    sch.reorder(j, y)
    vectorize_tile(sch, [j, y, lane], lanes)
    return band


def ranked_tiles(job: Job[GEMMConvolution]) -> list[tuple[int, int]]:
    """The direct algorithm and each usable tile, cheapest first."""
    return sorted([DIRECT, *usable_tiles(job.op)], key=lambda tile: _cost(job, tile))


def default_band(job: Job[GEMMConvolution], tile: tuple[int, int]) -> int:
    """The fewest rows of tiles that fill the register tiles about as well as the whole image."""
    whole = Winograd(job.op, tile)
    points, _, filters, channels, _ = whole.extents
    cached = points * filters * channels * 4 <= job.target.caches.l2
    if not (cached or is_large(job.op)):
        return 0

    allowed = _BAND_ALLOWANCE * _cost(job, tile, cached=cached)
    return next((n for n in _bands(whole) if _cost(job, tile, n, cached) <= allowed), 0)


def _bands(whole: Winograd) -> list[int]:
    """Bands are equal, so their height divides an image's rows of tiles. The knob rounds down."""
    rows = whole.tiles[1]
    return [n for n in range(1, rows + 1) if rows % n == 0]


def _cost(
    job: Job[GEMMConvolution], tile: tuple[int, int], band: int = 0, cached: bool = False
) -> float:
    """In issue slots."""
    core = product_job(job, tile, band)
    slots = product_knobs.least_cost(core, cached)
    if tile == DIRECT:
        return slots
    batches, rows, filters, channels, _ = core.op.extents
    lanes = isa_of(job.target).lanes("float32")
    vectors = batches * rows * (ceil_div(channels, lanes) + ceil_div(filters, lanes))
    taps = math.prod(Winograd(job.op, tile).points) * math.prod(job.op.weights.shape)
    return (
        slots + vectors * _TRANSFORM_SLOTS + ("weights" not in job.constants) * taps * _FILTER_SLOTS
    )


def product_job(
    job: Job[GEMMConvolution], tile: tuple[int, int], band: int = 0
) -> Job[ProductOperator]:
    """What the GEMM core sees. Transformed filters are always packed ahead."""
    if tile == DIRECT:
        return job
    return Job(
        Winograd(job.op, tile, band), job.target, frozenset({"weights"}), job.threads, job.chosen
    )
