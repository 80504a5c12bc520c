"""What the convolutions share: an image, filters, and the path of one over the other."""

from functools import cached_property

from tvm_acl.core import parse
from tvm_acl.core.errors import require
from tvm_acl.core.parse import Given
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops.sliding.spatial import Image, Sliding, image_of
from tvm_acl.ops.sliding.taps import require_layout


class Convolution:
    src: TensorInfo
    weights: TensorInfo
    dst: TensorInfo
    stride: Given
    pad: Given
    dilation: Given

    @property
    def channel_axis(self) -> int:
        return -1 if self.image.layout == "NHWC" else -3

    @cached_property
    def image(self) -> Image:
        return image_of(self.src)

    @cached_property
    def filters(self) -> Image:
        """The weights, as a batch of small images."""
        return image_of(self.weights.replace(layout=self.src.layout), "weights")

    @cached_property
    def sliding(self) -> Sliding:
        kernel = self.filters.height, self.filters.width
        return Sliding.over(self.image, kernel, self.stride, self.pad, self.dilation)

    def _geometry(self) -> dict[str, Given]:
        """The parameters in their canonical form, once the tensors' layouts are found to agree."""
        require_layout(self.image, weights=self.weights, dst=self.dst)
        return {name: getattr(self.sliding, name) for name in ("stride", "pad", "dilation")}

    def _checked_groups(self, given: Given) -> int:
        """For weights that hold one filter for each output channel."""
        image, filters, groups = self.image, self.filters, parse.integer("groups", given, 1)
        order = "OHWI" if image.layout == "NHWC" else "OIHW"
        require(
            filters.channels * groups == image.channels,
            f"weights {self.weights.shape}, read as {order}, "
            f"take {filters.channels} channels in each of {groups} group(s), "
            f"but src has {image.channels}",
        )
        require(
            filters.batch % groups == 0,
            f"{filters.batch} output channels do not divide into {groups} groups",
        )
        return groups
