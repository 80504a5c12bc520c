import numpy as np

from tests.models.readers.tflite.draws import ANY, Q8, QUANTIZED, case


@case("MEAN SUM", ANY)
@case("REDUCE_MAX REDUCE_MIN", ANY)
@case("REDUCE_PROD", "float32 int32 int64 q8")
@case("REDUCE_ALL REDUCE_ANY", "bool")
def reduction(d):
    shape = d.sizes(d.size(1, 3), 1, 2) if d.kind == "REDUCE_PROD" else d.shape()
    x = d.given(shape)
    axes = d.pick([d.axis(len(shape)) for _ in range(d.size(0, 3))], d.axis(len(shape)))
    rescales = d.kind in ("MEAN", "SUM", "REDUCE_PROD") and d.flag()
    result = d.result() if rescales else d.result(like=x)
    d.apply([x, d.integers(axes)], result, "Reducer", keepDims=d.flag())


@case("ARG_MAX ARG_MIN", f"float32 {Q8} int32 bool")
def position(d):
    shape, (dtype, code) = d.shape(), d.pick(("int32", 2), ("int64", 4))
    axis = d.integers(d.pick([d.axis(len(shape))], d.axis(len(shape))), d.pick("int32", "int64"))
    d.apply(
        [d.given(shape), axis], d.result(dtype), d.kind.title().replace("_", ""), outputType=code
    )


@case("SOFTMAX", f"float32 {QUANTIZED}")
def softmax(d):
    scale, zero_point = (2**-15, 0) if d.dtype == "q16" else (1 / 256, -128)
    result = d.result(scale=scale, zero_point=zero_point)
    d.apply([d.given(d.shape())], result, "Softmax", beta=d.pick(1.0, 1.0, 0.4, 2.0))


@case("LOG_SOFTMAX", f"float32 {Q8}")
def log_softmax(d):
    d.apply([d.given(d.shape())], d.result(scale=1 / 16, zero_point=127))


@case("CUMSUM", "float32 int32 int64")
def cumsum(d):
    shape = d.shape()
    inputs = [d.given(shape), d.integers(d.axis(len(shape)))]
    d.apply(inputs, None, "Cumsum", exclusive=d.flag(), reverse=d.flag())


@case("SEGMENT_SUM", "float32 int32")
def segment_sum(d):
    shape = d.shape(1, 3)
    segments = np.cumsum([0, *d.sizes(shape[0] - 1, 0, 1)])
    d.apply([d.given(shape), d.integers(segments)])


@case("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN", "float32 int32")
@case("UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM", "float32 int32")
def unsorted_segments(d):
    shape, count = d.sizes(d.size(1, 3), 1, 3), d.size()
    segments = d.random.integers(-1, count, shape[: d.size(1, len(shape))])
    d.apply([d.given(shape), d.indices(segments, "int32"), d.integers(d.pick(count, [count]))])
