"""Gather: the slices along one axis that a tensor of indices names."""

from dataclasses import dataclass

from tvm import te, tirx

from tvm_acl.core.dtypes import DataType
from tvm_acl.core.graph import Layout
from tvm_acl.core.parse import Given
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops import checks
from tvm_acl.ops.blocks import Blocks
from tvm_acl.ops.indexing import Expr, stage
from tvm_acl.ops.movement.rearrangement import MOVABLE, parse_axis
from tvm_acl.ops.operator import INFERRED, SingleKernel, Tensors


@dataclass(frozen=True)
class GatherBlocks(Blocks):
    places: str
    """The indices in S32, each within the axis."""


BLOCKS = GatherBlocks.named()


@dataclass(frozen=True)
class Gather(SingleKernel):
    """`numpy.take(src, indices, axis, mode="wrap")`.

    So a negative index counts from the end, and no index can reach outside `src`.
    """

    name = "gather"
    _operands = ("src", "indices")

    src: TensorInfo
    indices: TensorInfo
    dst: TensorInfo = INFERRED
    axis: Given = 0

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the result: the indices' axes stand in place of `axis`."""
        return (*self.src.shape[: self.axis], *self.indices.shape, *self.src.shape[self.axis + 1 :])

    def _configure(self) -> None:
        checks.supported(MOVABLE, src=self.src)
        checks.supported((DataType.S32, DataType.U32, DataType.S64), indices=self.indices)
        self._set(axis=parse_axis(self.axis, self.src))
        layout = self.src.layout if len(self.indices.shape) == 1 else None
        self._infer_dst_like(self.src.replace(layout=layout), self.shape)

    def _define(self, tensors: Tensors, layout: Layout | None, name: str) -> te.Tensor:
        size = tirx.const(self.src.shape[self.axis], self.indices.dtype.storage)
        end = self.axis + len(self.indices.shape)

        def wrapped(*at: Expr) -> Expr:
            return tirx.floormod(tensors["indices"](*at), size).astype("int32")

        places = stage(BLOCKS.places, self.indices.shape, wrapped)

        def element(*at: Expr) -> Expr:
            return tensors["src"](*at[: self.axis], places(*at[self.axis : end]), *at[end:])

        return stage(name, self.dst.shape, element, rank=len(self.shape))
