import struct

from ai_edge_litert.interpreter import OpResolverType

from benchmarks.models.tflite_writer import SAME, VALID
from tests.models.readers.tflite.draws import Q8, QUANTIZED, case


def geometry(d, axes="HW", dilated=True):
    fields = {"padding": d.pick(SAME, VALID), **d.activation()}
    for axis in axes:
        fields[f"stride{axis}"] = d.size(1, 3)
        if dilated:
            fields[f"dilation{axis}Factor"] = d.pick(1, 1, 2)
    return fields


@case("CONV_2D", f"float32 {QUANTIZED} hybrid")
def convolution(d):
    groups, depth = 1 if d.dtype == "hybrid" else d.pick(1, 1, 2), d.size()
    channels = groups * d.size()
    x = d.given([d.size(1, 2), *d.sizes(2, 5, 9), depth * groups])
    weights = d.weights([channels, *d.sizes(2, 1, 3), depth])
    if d.dtype == "float32" and not d.size(0, 3):
        weights = d.given(d.values[weights].shape)
    d.apply([x, weights, d.bias(channels, x, weights)], None, "Conv2D", **geometry(d))


@case("DEPTHWISE_CONV_2D", f"float32 {QUANTIZED} hybrid")
def depthwise(d):
    depth, multiplier = d.size(), d.pick(1, 1, 2, 3)
    x = d.given([d.size(1, 2), *d.sizes(2, 5, 9), depth])
    weights = d.weights([1, *d.sizes(2, 1, 3), depth * multiplier], axis=3)
    inputs = [x, weights, d.bias(depth * multiplier, x, weights)]
    d.apply(inputs, None, "DepthwiseConv2D", depthMultiplier=d.pick(0, multiplier), **geometry(d))


@case("CONV_3D", "float32")
def convolution_3d(d):
    depth, channels = d.sizes(2, 1, 3)
    x, weights = (
        d.given([1, *d.sizes(3, 5, 6), depth]),
        d.operand([*d.sizes(3, 1, 3), depth, channels]),
    )
    bias = [d.operand([channels])] if d.flag() else []
    d.apply([x, weights, *bias], None, "Conv3D", **geometry(d, "DHW"))


def sizes_before(d, sizes, kernel, fields, axes):
    """Those from which the forward convolution would give `sizes`."""
    for size, taps, axis in zip(sizes, kernel, axes, strict=True):
        stride, dilation = fields[f"stride{axis}"], fields.get(f"dilation{axis}Factor", 1)
        reach = 1 if fields["padding"] == SAME else (taps - 1) * dilation + 1
        yield (size - 1) * stride + reach + d.size(0, stride - 1)


@case("TRANSPOSE_CONV", f"float32 {QUANTIZED} hybrid")
def transposed(d):
    batch, depth, channels = d.size(1, 2), d.size(), d.size()
    sizes, kernel, fields = d.sizes(2), d.sizes(2, 1, 4), geometry(d, dilated=False)
    wanted = [*sizes_before(d, sizes, kernel, fields, "HW")]
    x, weights = d.given([batch, *sizes, depth]), d.weights([channels, *kernel, depth])
    bias = [d.bias(channels, x, weights)] if d.flag() else []
    inputs = [d.integers([batch, *wanted, channels]), weights, x, *bias]
    d.apply(inputs, None, "TransposeConv", **fields)


@case("CONV_3D_TRANSPOSE", "float32")
def transposed_3d(d):
    depth, channels = d.sizes(2, 1, 3)
    sizes, kernel, fields = d.sizes(3, 1, 3), d.sizes(3, 1, 3), geometry(d, "DHW")
    wanted = d.integers([1, *sizes_before(d, sizes, kernel, fields, "DHW"), channels])
    inputs = [wanted, d.constant([*kernel, channels, depth]), d.given([1, *sizes, depth])]
    d.apply(inputs + [d.constant([channels])] * d.flag(), None, "Conv3D", **fields)


@case("Convolution2DTransposeBias", "float32")
def transposed_with_bias(d):
    """Of LiteRT's kernels, only XNNPACK has it, and that takes the result's shape from the file."""
    d.resolver = OpResolverType.AUTO
    depth, channels, same = d.size(), d.size(), d.flag()
    strides = d.sizes(2, 1, 3)
    kernel, sizes = [x + d.size(0, 2) for x in strides], [x * d.size(1, 3) for x in strides]
    wanted = [
        size * stride if same else (size - 1) * stride + taps
        for size, stride, taps in zip(sizes, strides, kernel, strict=True)
    ]
    inputs = [
        d.given([1, *sizes, depth]),
        d.weights([channels, *kernel, depth]),
        d.constant([channels]),
    ]
    node = d.apply(inputs, d.result(shape=[1, *wanted, channels]))
    node.customOptions = list(struct.pack("<3i", 1 if same else 2, *strides[::-1]))


@case("AVERAGE_POOL_2D MAX_POOL_2D", f"float32 {QUANTIZED}")
@case("L2_POOL_2D", "float32")
def pooling(d):
    x = d.given([d.size(1, 2), *d.sizes(2, 4, 9), d.size()])
    window = {"filterHeight": d.size(1, 4), "filterWidth": d.size(1, 4)}
    d.move([x], "Pool2D", **window, **geometry(d, dilated=False))


@case("RESIZE_BILINEAR", f"float32 {QUANTIZED}")
@case("RESIZE_NEAREST_NEIGHBOR", f"float32 {QUANTIZED}")
def resize(d):
    options = d.kind.title().replace("_", "")
    modes = [(False, False), (False, True), (True, False), (True, True)]
    for corners, centers in modes[: 3 if d.kind == "RESIZE_BILINEAR" else 4]:
        x = d.given([d.size(1, 2), *d.sizes(2, 1, 9), d.size(1, 3)])
        size = d.integers(d.sizes(2, 1, 14))
        d.move([x, size], options, alignCorners=corners, halfPixelCenters=centers)


@case("FULLY_CONNECTED", f"float32 {QUANTIZED} hybrid")
def fully_connected(d):
    rows, depth, channels, keep = d.shape(1, 2), d.size(2, 9), d.size(1, 9), d.flag()
    x = d.given([*rows, depth] if keep or d.flag() else [*rows, depth, 1])
    weights = d.weights([channels, depth], per_channel=d.flag())
    if d.dtype == "float32" and not d.size(0, 3):
        weights = d.given([channels, depth])
    bias = d.pick([], [-1], [d.bias(channels, x, weights)], [d.bias(channels, x, weights)])
    fields = {"keepNumDims": keep, "asymmetricQuantizeInputs": d.flag(), **d.activation()}
    d.apply([x, weights, *bias], None, "FullyConnected", **fields)


@case("BATCH_MATMUL", "float32 q8 q16 hybrid")
def batch_matmul(d):
    batch, (rows, depth, columns) = d.shape(0, 2), d.sizes(3)
    fields = {"adjX": d.flag(), "adjY": d.flag()}
    a = d.given(d.broadcastable(batch) + [rows, depth][:: -1 if fields["adjX"] else 1])
    shape = d.broadcastable(batch) + [depth, columns][:: -1 if fields["adjY"] else 1]
    b = d.weights(shape, per_channel=False) if d.dtype == "hybrid" else d.operand(shape)
    d.apply([a, b], d.result(scale=0.002 if d.dtype == "q16" else 0.3), "BatchMatMul", **fields)


@case("L2_NORMALIZATION", f"float32 {Q8}")
def l2_normalization(d):
    x = d.given(d.shape())
    if d.dtype == "float32":
        d.values[x].reshape(-1, d.values[x].shape[-1])[0] *= d.pick(0, 1e-8, 1)
    d.apply([x], d.result(scale=1 / 128, zero_point=0), "L2Norm")


@case("LOCAL_RESPONSE_NORMALIZATION", "float32")
def local_response(d):
    """The reference kernel drops the last channel of each window, and no other kernel does."""
    d.resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    fields = {
        "radius": d.size(0, 4),
        "bias": d.pick(1.0, 2.5),
        "alpha": 0.3,
        "beta": d.pick(0.5, 0.75),
    }
    d.apply([d.given(d.shape(4))], None, "LocalResponseNormalization", **fields)
