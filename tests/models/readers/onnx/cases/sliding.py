"""Convolutions, pooling, resizing and sampling."""

import numpy as np

from tests.models.readers.onnx.graphs import exactly, floats, ints, microsoft, op, weights

LINE, IMAGE, VOLUME = floats(2, 2, 9), floats(1, 2, 5, 7), floats(1, 2, 3, 4, 5)
HALVED = {"kernel_shape": [3, 2], "strides": [2, 2]}

SLIDING = [
    op("Conv", IMAGE, weights(4, 1, 2, 3), weights(4), group=2, auto_pad="SAME_LOWER"),
    op("Conv", VOLUME, floats(3, 2, 2, 2, 2), pads=[1, 0, 0, 0, 1, 2], dilations=[1, 2, 1]),
    op("ConvTranspose", IMAGE, weights(2, 2, 3, 2), weights(4), group=2, dilations=[2, 1]),
    op("ConvTranspose", IMAGE, weights(2, 1, 3, 3), strides=[2, 3], output_shape=[10, 20]),
    op("ConvTranspose", IMAGE, weights(2, 1, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER"),
    op("ConvTranspose", LINE, weights(2, 3, 2), strides=[3], pads=[2, 1], output_padding=[2]),
    op("MaxPool", IMAGE, **HALVED, auto_pad="SAME_LOWER"),
    op("MaxPool", LINE, kernel_shape=[2], strides=[3], dilations=[2], pads=[1, 0], ceil_mode=1),
    op("AveragePool", IMAGE, **HALVED, pads=[1, 0, 0, 0], ceil_mode=1, count_include_pad=1),
    op("AveragePool", VOLUME, kernel_shape=[2, 2, 3], pads=[1, 0, 1, 0, 1, 1]),
    op("LpPool", IMAGE, **HALVED, p=3),
    op("GlobalAveragePool", LINE),
    op("GlobalMaxPool", IMAGE),
    op("GlobalLpPool", IMAGE),
    op("MaxUnpool", floats(1, 1, 2, 2), exactly([[[[5, 2], [8, 15]]]], "int64"), **HALVED),
]


def resized(*operands, rule="half_pixel", **attributes):
    return op("Resize", IMAGE, *operands, coordinate_transformation_mode=rule, **attributes)


SCALES, SIZES = (None, [1, 1, 1.5, 0.6]), (None, None, [1, 2, 8, 3])
RESIZING = [
    resized(*SCALES),
    resized(*SIZES, rule="asymmetric", nearest_mode="ceil"),
    resized(*SCALES, rule="half_pixel_symmetric", mode="linear"),
    resized(None, None, [1, 2, 1, 9], rule="pytorch_half_pixel", mode="linear"),
    resized(*SIZES, rule="align_corners", mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    resized(None, None, [1, 2, 2, 3], mode="linear", antialias=1),
    resized(None, None, [9, 9], axes=[3, 2], keep_aspect_ratio_policy="not_larger"),
    resized(
        [0, 0, 0.2, -0.3, 1, 1, 1.3, 0.8],
        *SIZES[1:],
        rule="tf_crop_and_resize",
        mode="linear",
        extrapolation_value=9.0,
    ),
    op("Resize", IMAGE, SCALES[1]).at(10),
    op("Upsample", IMAGE, [1, 1, 2, 1.5], mode="linear").at(9),
    op("Upsample", IMAGE, height_scale=2.0, width_scale=1.5).having(
        opset=6, twin=op("Upsample", IMAGE, scales=[1.0, 1.0, 2.0, 1.5]).at(7)
    ),
]

GRID = floats(1, 3, 4, 2, low=-1.4, high=1.4)
BOXES = np.array([[0.5, 1, 5, 3.5], [2, 0, 6, 4]], "float32")
SAMPLING = [
    op("AffineGrid", floats(2, 2, 3), [2, 1, 3, 4]),
    op("GridSample", IMAGE, GRID),
    op("GridSample", IMAGE, GRID, mode="cubic", padding_mode="reflection", align_corners=1),
    microsoft("GridSample", IMAGE, GRID, mode="nearest", padding_mode="border"),
    op(
        "RoiAlign",
        floats(2, 2, 5, 7),
        exactly(BOXES),
        ints(2, low=0, high=1, dtype="int64"),
        output_height=2,
        output_width=3,
    ),
    op("MaxRoiPool", IMAGE, exactly(np.pad(BOXES, [(0, 0), (1, 0)])), pooled_shape=[2, 2]),
]
