"""Attention and transposed products, in the many ways that models spell them."""

import math

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional as F

import tvm_acl as acl
from benchmarks.models.onnx_writer import OnnxWriter
from tests.models import peers

BATCH, LENGTH, HEADS, DEPTH = 2, 7, 4, 6
TOKENS = (BATCH, LENGTH, HEADS * DEPTH)
LEAST = torch.finfo(torch.float32).min
LOWER = torch.ones(LENGTH, LENGTH).tril().bool()
LATE = LOWER.tril(-2)
"""Its first two queries see nothing."""


class Function(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, q, k, v, mask):
        return self.function(q, k, v, mask)


def split(x):
    return x.view(BATCH, LENGTH, -1, DEPTH).transpose(1, 2)


def joined(x):
    return x.transpose(1, 2).reshape(TOKENS)


def eager(change):
    def attend(q, k, v, mask):
        return joined(change(split(q) @ split(k).transpose(-1, -2), mask).softmax(-1) @ split(v))

    return attend


def fused(mask_of=lambda _: None, **options):
    def attend(q, k, v, mask):
        heads = map(split, (q, k, v))
        return joined(F.scaled_dot_product_attention(*heads, mask_of(mask), **options))

    return attend


def merged_batches(q, k, v, _):
    q, k, v = (split(x).reshape(-1, LENGTH, DEPTH) for x in (q, k, v))
    mixed = torch.bmm(torch.bmm(q * 0.4, k.transpose(1, 2)).softmax(-1), v)
    return joined(mixed.view(BATCH, HEADS, LENGTH, DEPTH))


def grouped(q, k, v, _):
    k, v = (split(x[..., : 2 * DEPTH].tanh()).repeat_interleave(2, 1) for x in (k, v))
    return joined(F.scaled_dot_product_attention(split(q), k, v))


def channels_first(q, k, v, _):
    """As detectors have it."""
    q, k, v = (x.view(BATCH, HEADS, DEPTH, LENGTH) for x in (q, k, v))
    return v @ (q.transpose(-1, -2) @ k * 0.3).softmax(-1).transpose(-1, -2)


def padding(mask):
    return mask[:, None, None, :] > 0


BY_TOKEN = {"order": ("BLHD",) * 4}
SPELLINGS = {
    "divided": (eager(lambda x, _: x / 2), BY_TOKEN | {"scale": 0.5, "mask": None}),
    "added-mask": (eager(lambda x, m: (x + m[:, None, None, :]) * 0.5), BY_TOKEN),
    "filled": (eager(lambda x, m: x.masked_fill(~padding(m), -1e4)), {"fill": -1e4}),
    "triangle": (eager(lambda x, _: x.masked_fill(~LOWER, LEAST)), {"causal": True, "mask": None}),
    "finite-fill-leaves-none-blind": (
        eager(lambda x, _: x.masked_fill(~LATE, LEAST)),
        {"causal": False},
    ),
    "unguarded": (
        eager(lambda x, _: x.masked_fill(~LATE, -math.inf)),
        {"past": -2, "blind": "nan"},
    ),
    "causal": (fused(is_causal=True), BY_TOKEN | {"causal": True, "mask": None}),
    "constant-blind-rows": (fused(lambda _: LATE), {"past": -2, "blind": "zero"}),
    "variable-blind-rows": (fused(padding), BY_TOKEN | {"blind": "zero"}),
    "merged-batches": (merged_batches, {"scale": pytest.approx(0.4)}),
    "grouped": (grouped, {"key": acl.TensorInfo((BATCH, LENGTH, 2, DEPTH), "f32")}),
    "channels-first": (channels_first, {"order": ("BHDL",) * 4}),
}
IMPOSTORS = {
    "over-queries": lambda q, k, v, _: (q @ k.mT).softmax(-2) @ v,
    "squared-scores": lambda q, k, v, _: (q @ k.mT).square().softmax(-1) @ v,
    "masked-weights": lambda q, k, v, _: torch.where(~LOWER, 0, (q @ k.mT).softmax(-1)) @ v,
    "rows-zeroed": lambda q, k, v, _: torch.where(LOWER[:, 3:4], 0, (q @ k.mT).softmax(-1)) @ v,
}


def checked(function, run=acl.reference):
    """The model, once it has given what PyTorch does. The mask hides all of one batch."""
    generator = torch.Generator().manual_seed(0)
    inputs = {name: torch.randn(TOKENS, generator=generator) / 2 for name in "qkv"}
    inputs["mask"] = torch.tensor([[1.0, 0, 2, 1, -1, 1, 0], [0] * LENGTH])
    model = acl.load_model(torch.export.export(Function(function), tuple(inputs.values())))
    got = run(model, **{name: inputs[name].numpy() for name in model.inputs})
    np.testing.assert_allclose(got, function(*inputs.values()), atol=2e-5)
    return model


def layers_called(name, model):
    return [op for op in model.layers.values() if op.name == name]


@pytest.mark.parametrize(("function", "fields"), SPELLINGS.values(), ids=SPELLINGS)
def test_a_spelling_of_attention(function, fields):
    (op,) = layers_called("attention", checked(function))
    assert {name: getattr(op, name) for name in fields} == fields


@pytest.mark.parametrize("function", IMPOSTORS.values(), ids=IMPOSTORS)
def test_what_only_looks_like_attention(function):
    assert not layers_called("attention", checked(function))


def test_thirds_of_one_tensor_are_built():
    def attend(q, k, v, _):
        heads = torch.cat([q, k, v], -1).tanh().view(BATCH, LENGTH, 3, HEADS, DEPTH)
        return joined(F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4).unbind(0)))

    model = checked(attend, lambda model, **inputs: acl.build(model)(**inputs))
    assert layers_called("attention", model)[0].order == BY_TOKEN["order"]


def test_linear_attention_moves_nothing():
    model = checked(lambda q, k, v, _: joined(split(q) @ (split(k).mT @ split(v))))
    assert [op.name for op in model.layers.values()] == ["matmul", "matmul"]


def test_the_exporters_guard_against_nan():
    """PyTorch's newer exporter scales both factors, and transposes the keys in three axes."""
    writer, root = OnnxWriter(), np.float32(DEPTH**-0.25)
    node = writer.node
    q, k, v = (
        node("Reshape", writer.input(name, TOKENS), [BATCH, LENGTH, HEADS, DEPTH]) for name in "qkv"
    )
    q, k, v = (node("Transpose", x, perm=[0, 2, 1, 3]) for x in (q, k, v))
    k = node("Transpose", node("Reshape", k, [-1, LENGTH, DEPTH]), perm=[0, 2, 1])
    k = node("Reshape", k, [BATCH, HEADS, DEPTH, LENGTH])
    scores = node("MatMul", node("Mul", q, root), node("Mul", k, root))
    weights = node("Softmax", node("Add", scores, writer.input("mask", (LENGTH, LENGTH))), axis=-1)
    mixed = node("MatMul", node("Where", node("IsNaN", weights), np.float32(0), weights), v)
    content = writer.finish({"y": node("Transpose", mixed, perm=[0, 2, 1, 3])})

    model, random = acl.load_model(onnx.load_from_string(content)), np.random.default_rng(0)
    inputs = {name: random.standard_normal(TOKENS, np.float32) for name in "qkv"}
    inputs["mask"] = np.where(LATE, 0, -np.inf).astype(np.float32)
    assert [op.name for op in model.layers.values()] == ["attention"]
    peers.assert_close({"y": acl.reference(model, **inputs)}, peers.onnxruntime(content, inputs))
