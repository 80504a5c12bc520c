"""Copy the image once, with its padding, then run the GEMM core over windows of the copy.

The copy is as large as the input, where im2col's is as many times larger as the kernel has taps.
It leaves the inner loop no border to test, and a whole row of the kernel adjacent in memory.
"""

import dataclasses

from tvm import s_tir

from tvm_acl.core.target import Target
from tvm_acl.ops.gemm_convolution import GEMMConvolution
from tvm_acl.schedules.cpu import pipeline, product
from tvm_acl.schedules.cpu.isa import isa_of
from tvm_acl.schedules.cpu.product_knobs import ProductKnobs
from tvm_acl.schedules.steps import share_outer


def schedule_convolution(
    sch: s_tir.Schedule, op: GEMMConvolution, target: Target, knobs: ProductKnobs
) -> None:
    if op.copies_image:
        _copy_image(sch, op, isa_of(target).lanes(op.src.dtype.storage))
    product.schedule_product(sch, op, target, knobs)


def _copy_image(sch: s_tir.Schedule, op: GEMMConvolution, lanes: int) -> None:
    """In vectors along whole rows if they are adjacent in the source, else along channels."""
    *outer, along = sch.get_loops("image")
    share_outer(sch, outer)
    channels, padding = op.filters.channels, op.src.padding
    adjacent = op.groups == 1 and padding.left == padding.right == 0
    if not (adjacent and op.image.layout == "NHWC") and channels > 1:
        _, along = sch.split(along, [None, channels])
    if op.image.layout == "NHWC" and (adjacent or channels > 1):
        sch.vectorize(sch.split(along, [None, lanes])[1])


DEFAULT = dataclasses.replace(product.DEFAULT, apply=schedule_convolution)
ACL = pipeline.PIPELINE
