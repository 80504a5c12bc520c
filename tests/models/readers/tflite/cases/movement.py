import math

import numpy as np

from tests.models.readers.tflite.draws import ANY, Q8, QUANTIZED, case


@case("RESHAPE", f"{ANY} bool")
def reshape(d):
    shape = d.shape()
    x, wanted = d.given(shape), [*map(int, d.random.permutation(shape)), 1]
    wanted[d.axis(len(wanted))] = -1
    if d.flag():
        d.move([x, d.integers(wanted)])
    else:
        d.move([x], "Reshape", newShape=wanted)


@case("SQUEEZE", ANY)
def squeeze(d):
    shape = [1, d.size(), 1, d.size()]
    d.move([d.given(shape)], "Squeeze", squeezeDims=d.pick([], [0], [-2], [2, 0]))


@case("EXPAND_DIMS", ANY)
def expand_dims(d):
    shape = d.shape()
    axis = d.axis(len(shape) + 1)
    d.move([d.given(shape), d.integers(d.pick(axis, [axis]))])


@case("TRANSPOSE", f"{ANY} bool")
def transpose(d):
    shape = d.shape(1, 5)
    d.move([d.given(shape), d.integers(d.random.permutation(len(shape)) - d.flag() * len(shape))])


@case("CONCATENATION", f"{ANY} bool")
def concatenation(d):
    shape = d.shape()
    axis, parts = d.axis(len(shape)), [d.given(shape)]
    like = None if d.dtype == "qu8" else parts[0]
    for _ in range(d.size(0, 3)):
        shape[axis] = d.size()
        parts.append(d.operand(shape, like=like))
    d.apply(parts, d.result(like=like), "Concatenation", axis=axis)


@case("PACK", ANY)
def pack(d):
    shape = d.shape(0, 3)
    parts = [d.given(shape)]
    parts += [d.operand(shape, like=parts[0]) for _ in range(d.size(0, 2))]
    d.move(parts, "Pack", valuesCount=len(parts), axis=d.axis(len(shape) + 1))


@case("UNPACK", f"float32 {QUANTIZED} int32 bool")
def unpack(d):
    shape = d.shape()
    x, axis = d.given(shape), d.axis(len(shape))
    results = [d.result(like=x) for _ in range(shape[axis])]
    d.apply([x], results, "Unpack", num=len(results), axis=axis)


@case("SPLIT SPLIT_V", f"float32 {QUANTIZED} int32")
def split(d):
    shape, count = d.shape(), d.size(1, 3)
    axis, sizes = d.axis(len(shape)), [d.size()] * count if d.kind == "SPLIT" else d.sizes(count)
    shape[axis] = sum(sizes)
    x = d.given(shape)
    results = [d.result(like=x) for _ in sizes]
    if d.kind == "SPLIT":
        d.apply([d.integers(axis), x], results, "Split", numSplits=count)
        return
    if d.flag():
        sizes[d.axis(count)] = -1
    d.apply([x, d.integers(sizes), d.integers(axis)], results, "SplitV", numSplits=count)


@case("SLICE", f"{ANY} bool")
def slice_(d):
    shape, dtype = d.shape(), d.pick("int32", "int64")
    begin = [d.size(0, size - 1) for size in shape]
    sizes = [d.size(1, size - start) for size, start in zip(shape, begin, strict=True)]
    if d.flag():
        d.move([d.given(shape), d.indices(begin, dtype), d.integers(sizes, dtype)])
    else:
        sizes = [d.pick(-1, size) for size in sizes]
        d.move([d.given(shape), d.integers(begin, dtype), d.integers(sizes, dtype)])


@case("STRIDED_SLICE", f"{ANY} bool")
def strided_slice(d):
    shape = d.sizes(d.size(1, 3), 3, 6)
    count = d.size(1, len(shape))
    strides = [d.pick(1, 1, 2, 3, -1, -2) for _ in range(count)]
    begin = [d.pick(0, 1, -3, -9) if x > 0 else d.pick(-1, 2, 9) for x in strides]
    end = [d.pick(2, 3, -1, 9) if x > 0 else d.pick(0, -2, -3, -9) for x in strides]
    roles = [d.pick("", "", "", "shrinkAxis", "newAxis") for _ in range(count)]
    roles[0] = "" if len(shape) + roles.count("newAxis") > 5 else roles[0]
    if not d.size(0, 2):
        roles[d.axis(count)] = "ellipsis"
    fields = {
        f"{role}Mask": sum((x == role) << bit for bit, x in enumerate(roles))
        for role in ("shrinkAxis", "newAxis", "ellipsis")
    }
    strides = [1 if role else x for x, role in zip(strides, roles, strict=True)]
    begin = [d.size(-3, 2) if x == "shrinkAxis" else n for n, x in zip(begin, roles, strict=True)]
    # With `offset`, LiteRT reads memory that it has not set for each axis that is not listed.
    offset = count == len(shape) and set(roles) <= {"", "shrinkAxis"} and d.flag()
    fields |= {f"{side}Mask": d.pick(0, d.size(0, 2**count - 1)) for side in ("begin", "end")}
    inputs = [d.given(shape), *map(d.integers, (begin, end, strides))]
    d.move(inputs, "StridedSlice", offset=offset, **fields)


@case("PAD PADV2", ANY)
def pad(d):
    shape = d.shape()
    x, widths = d.given(shape), d.random.integers(0, 3, (len(shape), 2))
    value = [d.operand(d.pick([], [1]), like=x)] if d.kind == "PADV2" else []
    d.move([x, d.integers(widths, d.pick("int32", "int64")), *value])


@case("MIRROR_PAD", ANY)
def mirror_pad(d):
    shape, mode = d.shape(), d.size(0, 1)
    widths = [d.sizes(2, 0, size - 1 + mode) for size in shape]
    d.move([d.given(shape), d.integers(widths)], "MirrorPad", mode=mode)


@case("DILATE", "float32 int32 int8")
def dilate(d):
    shape = d.shape()
    d.apply([d.given(shape), d.integers(d.sizes(len(shape), 1, 3)), d.operand([])])


@case("TILE", f"float32 {Q8} int32 bool")
def tile(d):
    shape = d.shape()
    d.move([d.given(shape), d.integers(d.sizes(len(shape), 1, 3))])


@case("BROADCAST_TO", f"{ANY} bool")
def broadcast_to(d):
    shape = d.shape()
    d.move([d.given(d.broadcastable(shape)), d.integers(shape)])
    d.model.operatorCodes[-1].version = 2


@case("REVERSE_V2", f"{ANY} bool")
def reverse(d):
    shape = d.shape()
    first = d.size(0, len(shape) - 1)
    axes = np.arange(first, d.size(first + 1, len(shape))) - d.flag() * len(shape)
    d.move([d.given(shape), d.integers(axes)])


@case("REVERSE_SEQUENCE", "float32 int32 uint8")
def reverse_sequence(d):
    shape = d.shape(2)
    batch, along = map(int, d.random.permutation(len(shape))[:2])
    lengths = d.indices(d.sizes(shape[batch], 0, shape[along]))
    d.apply([d.given(shape), lengths], None, "ReverseSequence", seqDim=along, batchDim=batch)


@case("DEPTH_TO_SPACE SPACE_TO_DEPTH", f"float32 {Q8} int32")
def depth_and_space(d):
    block = d.size(1, 3)
    factors = (1, 1, 1, block**2) if d.kind == "DEPTH_TO_SPACE" else (1, block, block, 1)
    x = d.given([factor * d.size(1, 3) for factor in factors])
    d.move([x], d.kind.title().replace("_", ""), blockSize=block)


@case("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", ANY)
def space_and_batch(d):
    block = d.sizes(d.size(1, 2), 1, 3)
    ends, sizes = d.random.integers(0, 2, (len(block), 2)), d.sizes(len(block), 3, 4)
    batch = d.size(1, 2)
    if d.kind == "SPACE_TO_BATCH_ND":
        sizes = (np.multiply(sizes, block) - ends.sum(1)).tolist()
    else:
        batch *= math.prod(block)
    d.move([d.given([batch, *sizes, d.size()]), d.integers(block), d.integers(ends)])


@case("MATRIX_DIAG MATRIX_SET_DIAG", "float32 int32 q8")
def diagonal(d):
    shape = d.shape(2)
    x = d.given(shape, zero_point=0)
    d.move(
        [x] if d.kind == "MATRIX_DIAG" else [x, d.operand([*shape[:-2], min(shape[-2:])], like=x)]
    )


@case("SHAPE RANK ZEROS_LIKE", "float32 int32")
def about_a_tensor(d):
    dtype, code = d.pick(("int32", 2), ("int64", 4))
    if d.kind == "SHAPE":
        d.apply([d.given(d.shape())], d.result(dtype), "Shape", outType=code)
    else:
        d.apply([d.given(d.shape())], d.result("int32" if d.kind == "RANK" else None))


@case("FILL", "float32 q8 int32 int64 bool")
def fill(d):
    value = d.operand([])
    d.apply([d.integers(d.shape(), d.pick("int32", "int64")), value], d.result(like=value))


@case("RANGE", "float32 int32 int64")
def range_(d):
    step = d.pick(1, 3, -2) * (0.3 if d.dtype == "float32" else 1)
    start = d.size(-5, 5)
    ends = start, start + np.sign(step) * d.size(1, 9), step
    d.apply([d.constant([], values=x) for x in ends])


@case("BROADCAST_ARGS", "int32 int64")
def broadcast_args(d):
    shape = d.shape()
    d.apply(
        [
            d.indices(x, d.dtype)
            for x in (d.broadcastable(shape) or [1], d.broadcastable(shape) or [1])
        ]
    )
