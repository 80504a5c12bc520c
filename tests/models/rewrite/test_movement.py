"""Calls that move elements: which layers are left of them, and that the values are NumPy's."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F
from tvm import relax
from tvm.relax import op as R

import tvm_acl as acl
from tests.models.rewrite.test_network import imported
from tvm_acl.models.rewrite.network import model_of

RANDOM = torch.Generator().manual_seed(0)


class Network(torch.nn.Module):
    """`body(x)` between two convolutions of 8 channels, so that all of it can be in NHWC."""

    def __init__(self, body):
        super().__init__()
        self.body, self.first = body, torch.nn.Conv2d(3, 8, 1)
        self.last = torch.nn.Conv2d(body(torch.zeros(2, 8, 4, 6)).shape[1], 1, 1)

    def forward(self, x):
        return self.last(self.body(self.first(x)))


def kinds(model):
    return [node.op.name for node in model.graph().nodes]


def shuffled(x):
    return x.view(2, 2, 4, 4, 6).transpose(1, 2).reshape(x.shape)


SLOPES = torch.rand(8, 1, 1, generator=RANDOM)
BODIES = {
    "comparison": (lambda x: torch.where(x < x.flip(1), x * SLOPES, x.cos()), ["slice"]),
    "split-and-join": (
        lambda x: torch.cat([*x.chunk(2, 1), x[:, 4:].exp()], 1),
        ["slice", "concatenate"],
    ),
    "border": (lambda x: F.pad(x[:, :, 1::2], (1, 0, 0, 2, 3, 0), value=2), ["slice", "pad"]),
    "mirror": (lambda x: F.pad(x, (1, 2, 2, 0), "reflect"), ["resize"]),
    "nearest": (lambda x: F.interpolate(x, scale_factor=2), ["resize"]),
    "nearest-and-mirror": (
        lambda x: F.pad(F.interpolate(x, scale_factor=2), (1, 1, 2, 0), "reflect"),
        ["resize"],
    ),
    "bilinear": (lambda x: F.interpolate(x, (7, 5), mode="bilinear"), ["resize"]),
    "wider": (lambda x: F.interpolate(x, (4, 9), mode="bilinear"), ["resize"]),
    "channels": (lambda x: x[:, torch.tensor([7, 0, 0])], ["gather"]),
    "pixel-shuffle": (lambda x: F.pixel_shuffle(x, 2).tanh(), ["permute"]),
    "channel-shuffle": (lambda x: shuffled(x)[:, :5], ["permute", "slice"]),
    "reductions": (lambda x: (x - x.amax(1, True)) * x.sum((2, 3), True).expand_as(x), []),
    "softmax": (lambda x: x.softmax(1), []),
    "group-norm": (lambda x: F.group_norm(x, 2), []),
    "tokens": (lambda x: x.flatten(2).mT.cos().mT.exp().view(x.shape), []),
}
MOVES = ("permute", "slice", "concatenate", "pad", "gather", "resize")


@pytest.mark.parametrize("name", BODIES)
def test_an_image_is_transposed_only_on_its_way_in(name):
    body, moves = BODIES[name]
    torch.manual_seed(0)
    network, x = Network(body).eval(), torch.randn(2, 3, 4, 6, generator=RANDOM)
    model = acl.load_model(torch.export.export(network, (x,)))
    assert [kind for kind in kinds(model) if kind in MOVES] == ["permute", *moves]
    want = network(x).detach().numpy()
    np.testing.assert_allclose(acl.reference(model, x.numpy()), want, atol=1e-4)


def test_a_transposition_does_not_sink_where_it_would_make_another():
    def body(emit, x):
        return [emit(R.add(emit(R.permute_dims(emit(R.nn.softmax(x)), (0, 2, 1))), x))]

    assert kinds(model_of(imported(body, (2, 5, 5)), True)).count("permute") == 1


@pytest.mark.parametrize("shape", [(2, 2, 2, 2), (1, 1, 1, 1), (1, 2, 2, 2)])
def test_operands_in_different_orders_do_not_chase_each_other(shape):
    array = np.arange(np.prod(shape), dtype="float32").reshape(shape)
    orders = [(0, 1, 2, 3), (0, 3, 1, 2), (0, 2, 3, 1), (0, 1, 3, 2)]

    def body(emit, x):
        first, second, third, fourth = (emit(R.permute_dims(x, axes)) for axes in orders)
        chosen = R.where(R.less(first, second), third, fourth)
        return [emit(R.concat([chosen, first, second, third], 1))]

    first, second, third, fourth = map(array.transpose, orders)
    want = np.concatenate([np.where(first < second, third, fourth), first, second, third], 1)
    np.testing.assert_array_equal(acl.reference(model_of(imported(body, shape), True), array), want)


def rounded(emit, value, scale=0.5):
    meaning = relax.const(scale, "float32"), relax.const(1, "int8")
    return emit(R.dequantize(emit(R.quantize(value, *meaning)), *meaning))


def moves_in(body, shape):
    layers = model_of(imported(body, shape), True).layers.values()
    return [(op.name, op.dst.dtype.size) for op in layers if op.name in MOVES]


def test_parts_are_joined_in_integers():
    def body(emit, x):
        part = R.strided_slice(rounded(emit, x), [1], [2], [7])
        return [rounded(emit, R.concat([part, rounded(emit, x, 0.25)], 1))]

    assert moves_in(body, (4, 8)) == [("slice", 1), ("concatenate", 1)]


def test_channels_are_shuffled_in_nhwc_though_each_step_is_rounded():
    def body(emit, x):
        x = rounded(emit, R.permute_dims(x, (0, 3, 1, 2)))
        x = rounded(emit, R.reshape(x, (1, 2, 3, 4, 5)))
        x = rounded(emit, R.permute_dims(x, (0, 2, 1, 3, 4)))
        x = rounded(emit, R.reshape(x, (1, 6, 4, 5)))
        return [emit(R.permute_dims(R.strided_slice(x, [1], [0], [3]), (0, 2, 3, 1)))]

    assert moves_in(body, (1, 4, 5, 6)) == [("permute", 1), ("slice", 1)]


def test_weights_take_in_the_transposition_before_them():
    array, matrix = (np.random.default_rng(0).random(x, "float32") for x in [(2, 3, 4, 5), (60, 7)])

    def body(emit, x):
        flat = R.reshape(R.permute_dims(x, (0, 2, 3, 1)), (2, 60))
        return [emit(R.matmul(flat, relax.const(matrix)))]

    model = model_of(imported(body, array.shape), True)
    assert kinds(model) == ["fully_connected"]
    want = array.transpose(0, 2, 3, 1).reshape(2, 60) @ matrix
    np.testing.assert_allclose(acl.reference(model, array), want, rtol=1e-5)


def _move(draw, x, array):
    """One call, on both."""
    rank, axis = array.ndim, draw(st.integers(0, array.ndim - 1))
    match draw(st.sampled_from("TTTRRSCPGBN")):
        case "T":
            axes = draw(st.permutations(range(rank)))
            return R.permute_dims(x, axes), array.transpose(axes)
        case "R":
            shape = [array.size]
            for _ in range(draw(st.integers(0, 4))):
                size = draw(st.sampled_from([n for n in range(1, 7) if shape[-1] % n == 0]))
                shape[-1:] = size, shape[-1] // size
            return R.reshape(x, shape), array.reshape(shape)
        case "S":
            start, step = (
                draw(st.integers(0, array.shape[axis] - 1)),
                draw(st.sampled_from([1, 2, -1])),
            )
            end = array.shape[axis] if step > 0 else -array.shape[axis] - 1
            places = range(array.shape[axis])[start:end:step]
            return R.strided_slice(x, [axis], [start], [end], [step]), array.take(places, axis)
        case "C":
            return R.concat([x, x], axis), np.concatenate([array, array], axis)
        case "P":
            widths = [draw(st.sampled_from([0, 0, 1])) for _ in range(2 * rank)]
            padded = np.pad(array, np.reshape(widths, (-1, 2)), constant_values=-1)
            return R.nn.pad(x, widths, pad_value=-1.0), padded
        case "G":
            places = draw(st.lists(st.integers(0, array.shape[axis] - 1), min_size=1, max_size=4))
            return R.take(x, relax.const(places, "int32"), axis), array.take(places, axis)
        case "B":
            repeats = [1 + (n == axis) for n in range(rank)]
            return R.tile(x, repeats), np.tile(array, repeats)
    shape = [3 if size == 1 else size for size in array.shape]
    return R.broadcast_to(x, shape), np.broadcast_to(array, shape)


@settings(max_examples=60)
@given(st.data())
def test_any_run_of_moves(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 6]), min_size=1, max_size=4))
    arrays = [np.arange(np.prod(shape), dtype="float32").reshape(shape)]

    def body(emit, x):
        for _ in range(data.draw(st.integers(1, 6))):
            call, array = _move(data.draw, x, arrays[-1])
            x = emit(call)
            arrays.append(array)
        return [x]

    model = model_of(imported(body, shape), True)
    assert set(model.fallbacks.values()) <= {"copy"}
    np.testing.assert_array_equal(acl.reference(model, arrays[0]), arrays[-1])
