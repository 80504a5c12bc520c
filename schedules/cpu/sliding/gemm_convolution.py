"""Copy the image once, with its padding, then run the GEMM core over windows of the copy.

The copy is as large as the input, where im2col's is as many times larger as the kernel has taps.
It leaves the inner loop no border to test, and a whole row of the kernel adjacent in memory.
With `fast_math`, winograd.py takes over after the copy wherever it is reckoned cheaper.
"""

import dataclasses
from typing import TypeGuard

from tvm import s_tir

from tvm_acl.core.graph import Layout
from tvm_acl.core.target import Target
from tvm_acl.ops.sliding.gemm_convolution import ConvolutionBlocks, GEMMConvolution
from tvm_acl.ops.sliding.winograd import usable_tiles
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.matmul import product, product_knobs
from tvm_acl.schedules.cpu.matmul.product_knobs import ProductKnobs
from tvm_acl.schedules.cpu.sliding import winograd
from tvm_acl.schedules.schedule import Job, Schedule, Space
from tvm_acl.schedules.steps import share_outer


def schedule_convolution(
    sch: s_tir.Schedule, op: GEMMConvolution, target: Target, knobs: ProductKnobs
) -> None:
    if op.copies_image:
        _copy_image(sch, op, isa_of(target).lanes(op.src.dtype.storage))
    if _transforms(knobs):
        winograd.schedule_winograd(sch, op, target, knobs)
    else:
        product.schedule_product(sch, op, target, knobs)


def _copy_image(sch: s_tir.Schedule, op: GEMMConvolution, lanes: int) -> None:
    """In vectors along whole rows if they are adjacent in the source, else along channels."""
    *outer, along = sch.get_loops(ConvolutionBlocks.named().image)
    share_outer(sch, outer)
    channels, padding = op.filters.channels, op.src.padding
    adjacent = op.groups == 1 and padding.left == padding.right == 0
    if not (adjacent and op.image.layout == "NHWC") and channels > 1:
        _, along = sch.split(along, [None, channels])
    if op.image.layout == "NHWC" and (adjacent or channels > 1):
        sch.vectorize(sch.split(along, [None, lanes])[1])


def _transforms(knobs: ProductKnobs) -> TypeGuard[winograd.WinogradKnobs]:
    return isinstance(knobs, winograd.WinogradKnobs) and knobs.winograd != winograd.DIRECT


def _layout(op: GEMMConvolution, target: Target, knobs: ProductKnobs) -> Layout:
    if _transforms(knobs):
        return winograd.layout_of(op, target, knobs)
    return product_knobs.tiling_of(op, target, knobs)


def _knobs(job: Job[GEMMConvolution]) -> ProductKnobs:
    if not usable_tiles(job.op):
        return product_knobs.default_knobs(job)
    tiles, asked = winograd.ranked_tiles(job), job.chosen.get("winograd")
    best = next((tile for tile in tiles if asked in (tile, list(tile))), tiles[0])
    band = winograd.default_band(job, best)
    core = product_knobs.default_knobs(winograd.product_job(job, best, band))
    return winograd.WinogradKnobs(**dataclasses.asdict(core), winograd=best, band=band)


def _space(job: Job[GEMMConvolution]) -> Space:
    if not usable_tiles(job.op):
        return product_knobs.knob_space(job)
    tiles = winograd.ranked_tiles(job)
    band = winograd.default_band(job, tiles[0])
    core = product_knobs.knob_space(winograd.product_job(job, tiles[0], band))
    return {"winograd": tiles, "band": list(dict.fromkeys([band, 0, 1, 2, 4])), **core}


DEFAULT = Schedule("default", schedule_convolution, _knobs, _space, _layout)
