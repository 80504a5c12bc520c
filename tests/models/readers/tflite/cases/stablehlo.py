"""LiteRT has kernels for few of these. The others are held against the specification, in NumPy."""

import numpy as np

from tests.models.readers.tflite.draws import case

UNARY = {
    "ABS": np.abs, "CBRT": np.cbrt, "COSINE": np.cos, "EXPONENTIAL": np.exp, "FLOOR": np.floor,
    "LOG": np.log, "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)), "NEGATE": np.negative,
    "RSQRT": lambda x: 1 / np.sqrt(x), "TANH": np.tanh,
}  # fmt: skip
BINARY = {
    "DIVIDE": lambda a, b: (a / b).astype(a.dtype), "OR": np.bitwise_or, "POWER": np.power,
    "REMAINDER": np.fmod, "SUBTRACT": np.subtract,
}  # fmt: skip
REDUCERS = {"ADD": np.add, "MULTIPLY": np.multiply, "MAXIMUM": np.maximum, "MINIMUM": np.minimum}


def hlo(kinds, types):
    return case(" ".join(f"STABLEHLO_{kind}" for kind in kinds.split()), types)


def name(d):
    return d.kind.removeprefix("STABLEHLO_")


def region(d, reducer):
    """The number of a subgraph that combines two scalars."""
    body = d.subgraph()
    body.operator(f"STABLEHLO_{reducer}", [body.given([]), body.given([])], [body.result()])
    return body.number


@hlo("ABS NEGATE", "float32 int32")
@hlo("CBRT COSINE EXPONENTIAL FLOOR LOG LOGISTIC RSQRT TANH", "float32")
def unary(d):
    x = d.given(d.shape(), positive=name(d) in ("LOG", "RSQRT"))
    d.expect(UNARY[name(d)](d.values[x]), [x])


@hlo("ADD DIVIDE MAXIMUM MINIMUM MULTIPLY POWER REMAINDER SUBTRACT", "float32 int32")
@hlo("AND OR", "bool int32")
@hlo("SHIFT_LEFT", "int32")
def binary(d):
    shape = d.shape()
    a, b = d.given(shape, positive=name(d) == "POWER"), d.operand(shape, positive=True)
    if name(d) in BINARY:
        d.expect(BINARY[name(d)](d.values[a], d.values[b]), [a, b])
    else:
        d.apply([a, b], d.result(shape=shape))


@hlo("CLAMP SELECT", "float32 int32")
def ternary(d):
    shape = d.shape()
    x, first, last = d.given(shape), d.pick([], shape), d.operand(shape)
    if name(d) == "CLAMP":
        first = d.operand(first)
        values = np.minimum(np.maximum(d.values[x], d.values[first]), d.values[last])
    else:
        first = d.given(first, "bool")
        values = np.where(d.values[first], d.values[x], d.values[last])
    d.expect(values, [first, x, last])


@hlo("COMPARE", "float32 int32 bool")
def compare(d):
    shape, direction = d.shape(), d.size(0, 5)
    a, b = d.given(shape), d.operand(shape)
    holds = (np.equal, np.not_equal, np.greater_equal, np.greater, np.less_equal, np.less)
    values = holds[direction](d.values[a], d.values[b])
    d.expect(values, [a, b], "StablehloCompare", comparisonDirection=direction)


@hlo("CONVERT", "float32 int32")
def convert(d):
    x = d.given(d.shape())
    d.expect(d.values[x].astype(d.pick("float32", "int32", "bool")), [x])


@hlo("RESHAPE TRANSPOSE CUSTOM_CALL", "float32 int32")
def rearranged(d):
    x = d.given(d.shape())
    values = d.values[x]
    order = d.random.permutation(values.ndim).tolist()
    if name(d) == "RESHAPE":
        d.expect(values.reshape(values.transpose(order).shape), [x])
    elif name(d) == "TRANSPOSE":
        d.expect(values.transpose(order), [x], "StablehloTranspose", permutation=order)
    else:
        d.expect(values, [x], "StablehloCustomCall", callTargetName="Sharding")


@hlo("BROADCAST_IN_DIM", "float32 int32")
def broadcast_in_dim(d):
    shape = d.shape()
    axes = d.random.permutation(len(shape))[: d.size(0, len(shape))].tolist()
    x = d.given([d.pick(1, shape[axis]) for axis in axes])
    values, places = d.values[x], np.indices(shape)
    picked = values[
        tuple(places[axis] % size for axis, size in zip(axes, values.shape, strict=True))
    ]
    d.expect(
        np.broadcast_to(picked, shape), [x], "StablehloBroadcastInDim", broadcastDimensions=axes
    )


@hlo("CONCATENATE", "float32 int32")
def concatenate(d):
    shape = d.shape()
    parts, axis = [d.given(shape), d.operand(shape)], d.size(0, len(shape) - 1)
    values = np.concatenate([d.values[x] for x in parts], axis)
    d.expect(values, parts, "StablehloConcatenate", dimension=axis)


@hlo("IOTA", "float32 int32")
def iota(d):
    shape = d.shape()
    axis = d.size(0, len(shape) - 1)
    d.expect(np.indices(shape, d.dtype)[axis], [], "StablehloIota", iotaDimension=axis)


@hlo("SLICE", "float32 int32")
def slice_(d):
    shape = d.shape()
    x, starts = d.given(shape), [d.size(0, size - 1) for size in shape]
    limits, strides = list(map(d.size, np.add(starts, 1), shape)), d.sizes(len(shape), 1, 2)
    values = d.values[x][tuple(map(slice, starts, limits, strides))]
    d.expect(
        values, [x], "StablehloSlice", startIndices=starts, limitIndices=limits, strides=strides
    )


@hlo("DYNAMIC_SLICE DYNAMIC_UPDATE_SLICE", "float32 int32")
def dynamic(d):
    shape = d.shape()
    x, sizes, starts = d.given(shape), [d.size(1, size) for size in shape], d.sizes(len(shape), -1)
    first = np.clip(starts, 0, np.subtract(shape, sizes))
    window, starts = (
        tuple(map(slice, first, first + sizes)),
        [d.indices(x, "int32") for x in starts],
    )
    if name(d) == "DYNAMIC_SLICE":
        d.expect(d.values[x][window], [x, *starts], "StablehloDynamicSlice", sliceSizes=sizes)
    else:
        update, values = d.operand(sizes), d.values[x].copy()
        values[window] = d.values[update]
        d.expect(values, [x, update, *starts])


@hlo("PAD", "float32 int32")
def pad(d):
    rank = d.size(1, 3)
    sides = {f"edgePadding{side}": d.sizes(rank, -1, 2) for side in ("Low", "High")}
    inputs = [d.given(d.sizes(rank, 3, 5)), d.operand([])]
    d.apply(inputs, None, "StablehloPad", interiorPadding=d.sizes(rank, 0, d.pick(0, 2)), **sides)


@hlo("DOT_GENERAL", "float32 int32")
def dot_general(d):
    batch, summed = "b" * d.flag(), "kl"[: d.size(1, 2)]
    left, right = ("".join(d.random.permutation([*batch, *summed, own])) for own in "mn")
    sizes = dict(zip("bklmn", d.sizes(5, 1, 4), strict=True))
    a, b = d.given([sizes[x] for x in left]), d.operand([sizes[x] for x in right])
    fields = {
        f"{side}{role}Dimensions": list(map(axes.index, letters))
        for side, axes in (("lhs", left), ("rhs", right))
        for role, letters in (("Batching", batch), ("Contracting", summed))
    }
    values = np.einsum(f"{left},{right}->{batch}mn", d.values[a], d.values[b])
    d.expect(values, [a, b], "StablehloDotGeneral", **fields)


@hlo("CONVOLUTION", "float32")
def convolution(d):
    depth, strides, dilations = d.size(), d.sizes(2, 1, 2), d.sizes(2, 1, 2)
    kernel, pads = d.sizes(2, 1, 3), d.random.integers(0, 2, (2, 2))
    x, weights = d.given([1, *d.sizes(2, 5, 7), depth]), d.operand([*kernel, depth, d.size()])
    padded = np.pad(d.values[x], [(0, 0), *pads, (0, 0)])
    reach = (np.array(kernel) - 1) * dilations + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    windows = windows[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
    fields = {"windowStrides": strides, "rhsDilation": dilations, "padding": pads.ravel().tolist()}
    for side in ("input", "output"):
        fields |= {f"{side}FeatureDimension": 3, f"{side}SpatialDimensions": [1, 2]}
    fields |= {"kernelInputFeatureDimension": 2, "kernelOutputFeatureDimension": 3}
    fields |= {"kernelSpatialDimensions": [0, 1], "featureGroupCount": 1, "batchGroupCount": 1}
    values = np.einsum("nyxihw,hwio->nyxo", windows, d.values[weights])
    d.expect(values, [x, weights], "StablehloConvolution", **fields)


@hlo("REDUCE", "float32 int32")
def reduce(d):
    shape, reducer = d.sizes(d.size(1, 3), 1, 2), d.pick(*REDUCERS)
    axes = d.random.permutation(len(shape))[: d.size(1, len(shape))].tolist()
    x, start = d.given(shape), d.operand([])
    values = REDUCERS[reducer].reduce(d.values[x], tuple(axes), d.dtype, initial=d.values[start])
    fields = {"dimensions": axes, "bodySubgraphIndex": region(d, reducer)}
    d.expect(values, [x, start], "StablehloReduce", **fields)


@hlo("REDUCE_WINDOW", "float32 int32")
def reduce_window(d):
    rank, reducer = d.size(1, 3), d.pick("ADD", "MAXIMUM")
    fields = {
        key: d.sizes(rank, 1, 2)
        for key in ("windowDimensions", "windowStrides", "baseDilations", "windowDilations")
    }
    fields |= {"padding": d.sizes(2 * rank, 0, 1), "bodySubgraphIndex": region(d, reducer)}
    inputs = [d.given(d.sizes(rank, 3, 5)), d.operand([])]
    d.apply(inputs, None, "StablehloReduceWindow", **fields)


@hlo("GATHER", "float32 int32")
def gather(d):
    shape, outer = d.shape(1, 3), d.shape(1, 2)
    axis = d.size(0, len(shape) - 1)
    indices = d.indices(d.random.integers(0, shape[axis] + 2, [*outer, 1]))
    rank = len(shape) - 1 + len(outer)
    fields = {"collapsedSliceDims": [axis], "startIndexMap": [axis], "indexVectorDim": len(outer)}
    fields["offsetDims"] = [*range(axis), *range(axis + len(outer), rank)]
    fields["sliceSizes"] = [*shape[:axis], 1, *shape[axis + 1 :]]
    d.apply([d.given(shape), indices], d.result(shape=[1] * rank), "StablehloGather", **fields)


@hlo("SCATTER", "float32 int32")
def scatter(d):
    shape, count = d.shape(1, 3), d.size()
    places = np.stack([d.random.integers(0, size + 1, count) for size in shape], -1)
    axes = list(range(len(shape)))
    fields = {"insertedWindowDims": axes, "scatterDimsToOperandDims": axes, "updateWindowDims": []}
    fields["updateComputationSubgraphIndex"] = region(d, d.pick(*REDUCERS))
    inputs = [d.given(shape), d.indices(places), d.operand([count])]
    d.apply(inputs, None, "StablehloScatter", indexVectorDim=1, **fields)
