"""Seeded random options and graphs, held against ONNX Runtime."""

import random

import pytest

from tests.models.readers.onnx.graphs import (
    assert_agree,
    assert_folds_agree,
    floats,
    ints,
    op,
    weights,
)

SWEEPS = [pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 6)]
RULES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


class Draw(random.Random):
    def many(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def flag(self):
        return self.randint(0, 1)

    def shape(self):
        return self.many(self.randint(1, 4), 1, 5)

    def axes(self, rank):
        chosen = self.sample(range(rank), self.randint(1, rank))
        return [axis - rank * self.flag() for axis in chosen]

    def window(self):
        """An image's sizes, and attributes. ONNX Runtime pads dilated kernels wrongly for SAME."""
        count = self.choice([1, 2, 2, 2, 3])
        kernel = self.many(count, 1, 3)
        options = {"kernel_shape": kernel, "strides": self.many(count, 1, 3)}
        if self.random() < 0.4:
            options["auto_pad"] = self.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
            options["strides"] = [self.randint(1, size) for size in kernel]
        else:
            options["pads"] = [self.randrange(size) for size in kernel * 2]
            options["dilations"] = self.many(count, 1, 1 + self.flag())
        return self.many(count, 5, 8), options


def convolution(draw):
    (image, options), (groups, inputs, outputs) = draw.window(), draw.many(3, 1, 3)
    filters = weights(groups * outputs, inputs, *options["kernel_shape"])
    bias = weights(groups * outputs) if draw.flag() else None
    return op("Conv", floats(2, groups * inputs, *image), filters, bias, group=groups, **options)


def transposed_convolution(draw):
    (image, options), (groups, inputs, outputs) = draw.window(), draw.many(3, 1, 2)
    kernel, strides = options["kernel_shape"], options["strides"]
    if draw.flag():
        options["output_padding"] = [draw.randrange(stride) for stride in strides]
    elif draw.flag():
        options.pop("pads", None)
        sizes = zip(image, strides, kernel, strict=True)
        options["output_shape"] = [(n - 1) * step + k - draw.randint(0, 2) for n, step, k in sizes]
    operands = floats(1, groups * inputs, *image), weights(groups * inputs, outputs, *kernel)
    return op("ConvTranspose", *operands, weights(groups * outputs), group=groups, **options)


def pooling(draw):
    (image, options), kind = draw.window(), draw.choice(["MaxPool", "AveragePool", "LpPool"])
    if kind == "AveragePool" and max(options.get("dilations", [1])) == 1:
        options["count_include_pad"] = draw.flag()
    return op(kind, floats(1, 2, *image), ceil_mode=draw.flag(), **options)


def resize(draw, modes=("linear", "cubic")):
    options = {"coordinate_transformation_mode": draw.choice(RULES), "mode": draw.choice(modes)}
    if options["mode"] == "nearest":
        options["nearest_mode"] = draw.choice(ROUNDINGS)
    else:
        options["antialias"] = draw.flag()
    if options["mode"] == "cubic":
        options |= {"exclude_outside": draw.flag(), "cubic_coeff_a": draw.choice([-0.5, -0.75])}
    x, scales = (
        floats(1, 2, *draw.many(2, 3, 8)),
        draw.choices([0.4, 0.5, 0.75, 1.5, 2.0, 2.3], k=2),
    )
    if draw.flag():
        return op("Resize", x, None, scales, axes=[2, 3], **options)
    return op("Resize", x, None, None, [1, 2, *draw.many(2, 1, 12)], **options)


def nearest(draw):
    return resize(draw, ["nearest"])


def pad(draw):
    shape, mode = draw.many(draw.randint(1, 3), 4, 6), draw.choice(["constant", "reflect", "edge"])
    return op("Pad", floats(*shape), draw.many(2 * len(shape), -1, 1), 0.5, mode=mode)


def slices(draw):
    """The result may be empty, so an element follows it."""
    shape = draw.shape()
    axes = draw.axes(len(shape))
    starts, ends = (draw.many(len(axes), -7, 7) for _ in range(2))
    steps = draw.choices([-3, -2, -1, 1, 1, 2], k=len(axes))
    part = op("Slice", floats(*shape), starts, ends, axes, steps)
    return op("Concat", op("Flatten", part, axis=0), [[1.0]], axis=1)


def gather(draw):
    shape = draw.shape()
    axis = draw.randrange(-len(shape), len(shape))
    places = draw.many(draw.randint(0, 2), 1, 3)
    indices = ints(*places, low=-shape[axis], high=shape[axis] - 1)
    return op("Gather", floats(*shape), indices, axis=axis)


def reduction(draw):
    shape, kind = draw.shape(), draw.choice(["Sum", "Mean", "Max", "Min", "L2", "LogSumExp"])
    return op(f"Reduce{kind}", floats(*shape), draw.axes(len(shape)), keepdims=draw.flag())


def graph(draw):
    """All axes are of one size, so that one taken for another shows only in the values."""
    steps = [
        lambda x, _: op(draw.choice(["Relu", "Sigmoid", "Tanh", "HardSwish", "Neg", "Gelu"]), x),
        lambda x, y: op(draw.choice(["Add", "Sub", "Mul", "Max", "Min"]), x, y),
        lambda x, _: op(draw.choice(["Add", "Mul"]), weights(3, *[1] * draw.randrange(4)), x),
        lambda x, _: op("Conv", x, weights(3, 3, 1, 1), weights(3)),
        lambda x, _: op("Transpose", x, perm=draw.sample(range(4), 4)),
        lambda x, _: op("Softmax", x, axis=draw.randrange(4)),
        lambda x, y: op("MatMul", x, op("Tanh", y)),
        lambda x, y: op("Sub", x, op("ReduceMean", y, draw.axes(4))),
        lambda x, y: op("Slice", op("Concat", x, y, axis=1), [1], [4], [1]),
        lambda x, _: op("Reshape", op("Transpose", op("Flatten", x)), op("Shape", x)),
    ]
    tensors = [floats(3, 3, 3, 3)]
    for step in draw.choices(steps, k=5):
        tensors.append(step(tensors[-1], draw.choice(tensors)))
    return tensors[-1]


FOLDED = [nearest, pad, slices, gather, reduction]
KINDS = [convolution, transposed_convolution, pooling, resize, graph, *FOLDED]


@pytest.mark.parametrize("kind", FOLDED)
def test_random_options_on_constants(kind):
    draw = Draw(0)
    assert assert_folds_agree([kind(draw) for _ in range(100)])


def test_one_random_case_of_each_kind():
    assert_agree([kind(Draw(0)) for kind in KINDS])


@pytest.mark.parametrize("seed", SWEEPS)
@pytest.mark.parametrize("kind", KINDS)
def test_random_options_on_data(kind, seed):
    draw = Draw(seed)
    assert_agree([kind(draw) for _ in range(20)])
