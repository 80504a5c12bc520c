"""The copy of an image, with its border, that a convolution's product reads."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tvm import te

from tvm_acl.core.arithmetic import ceil_div
from tvm_acl.ops.blocks import Blocks
from tvm_acl.ops.indexing import Element, Expr, at, guarded, stage, unravel
from tvm_acl.ops.matmul.quantized_product import recode, recoded_zero
from tvm_acl.ops.sliding.spatial import Sliding
from tvm_acl.ops.sliding.taps import within

if TYPE_CHECKING:
    from tvm_acl.ops.sliding.gemm_convolution import GEMMConvolution


@dataclass(frozen=True)
class ConvolutionBlocks(Blocks):
    image: str


BLOCKS = ConvolutionBlocks.named()


@dataclass(frozen=True)
class ImageCopy:
    """The block "image", [part, group, y, x and channel]: padded with real zeros, and recoded.

    A *line* is a row of the window's positions, counted through all the images of the batch.
    A part is an image, or else all that a `band` of lines covers. Neighbouring bands overlap, so
    that a schedule need keep only one.
    """

    op: "GEMMConvolution"
    path: Sliding
    band: int = 0

    @property
    def parts(self) -> int:
        images = self.op.image.batch
        return ceil_div(images * self.path.output[0], self.band) if self.band else images

    @property
    def height(self) -> int:
        """Of a part."""
        (lines, _), (stride, _), (reach, _) = self.path.output, self.path.stride, self.path.reach
        if not self.band:
            return reach
        straddles = self.op.image.batch > 1 and lines % self.band
        seams = ceil_div(self.band - 1, lines) if straddles else 0
        return reach + (self.band - lines) * stride + seams * self._seam

    @property
    def _seam(self) -> int:
        """The rows by which an image's last line reaches beyond its stride."""
        return max(0, self.path.reach[0] - self.path.output[0] * self.path.stride[0])

    def define(self, src: te.Tensor, dtype: str, slack: int = 0) -> Element:
        """From `(group, line, rows below the line's top, x and channel)` to the value there.

        Rows end in `slack` more elements.
        """
        op, image, channels = self.op, self.op.image, self.op.filters.channels
        (top, _), (left, _) = self.path.pad
        (lines, _), (stride, _) = self.path.output, self.path.stride

        def element(part: Expr, group: Expr, y: Expr, along: Expr) -> Expr:
            if self.band:
                row = self._top(part * self.band) + y
                n, y = unravel(row, (image.batch, lines * stride + self._seam))
                # Cut at its edges, the loop over bands would repeat the whole product.
                inside = [within(y - top, image.height), image.batch == 1 or within(n, image.batch)]
            else:
                n, inside = part, [y >= top, y < top + image.height]
            along -= left * channels
            inside += [along >= 0, along < image.width * channels]
            place = image.index(n, y - top, along // channels, group * channels + along % channels)
            value = recode(at(src, *place), op.src, dtype)
            return guarded(inside, value, recoded_zero(op.src, dtype))

        shape = (self.parts, op.groups, self.height, self.path.reach[1] * channels + slack)
        copy = stage(BLOCKS.image, shape, element)

        def read(group: Expr, line: Expr, below: Expr, along: Expr) -> Expr:
            part, own = unravel(line, (self.parts, self.band or lines))
            y = own * stride
            if self.band and image.batch > 1:
                y += (line // lines - part * self.band // lines) * self._seam
            return copy(part, group, y + below, along)

        return read

    def _top(self, line: Expr) -> Expr:
        """Its first row, with the padded images one above another."""
        n, _ = unravel(line, (self.op.image.batch, self.path.output[0]))
        return line * self.path.stride[0] + n * self._seam
