from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

if TYPE_CHECKING:
    from tvm_acl.ops.classic.im2col import Im2Col


def reference(op: "Im2Col", src: np.ndarray) -> np.ndarray:
    images = src.reshape(-1, *src.shape[-3:])
    nhwc = op.src.layout == "NHWC"
    planes = images.transpose(0, 3, 1, 2) if nhwc else images
    zero = op.src.dtype.is_quantized and op.src.zero_point
    padded = np.pad(planes, ((0, 0), (0, 0), *op.pad), constant_values=zero or 0)
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(op.kernel, op.dilation, strict=True)]
    every = [slice(None, None, step) for step in (1, 1, *op.stride, *op.dilation)]
    patches = sliding_window_view(padded, spans, axis=(2, 3))[tuple(every)]

    batch, _, height, width, *kernel = patches.shape
    grouped = patches.reshape(batch, op.groups, -1, height * width, *kernel)
    rows = np.moveaxis(grouped, 2, 5 if nhwc else 3).reshape(batch * op.groups * height * width, -1)
    return np.pad(rows, ((0, 0), (0, int(op.has_bias))), constant_values=1)
