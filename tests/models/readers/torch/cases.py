"""Uses of ATen's operators, by family. Each takes the `Tensors` and gives one or several."""

import math
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

aten = torch.ops.aten


class Tensors(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor
    odd: torch.Tensor
    """NaN, infinities, ties and zeros."""
    half: torch.Tensor
    ints: torch.Tensor
    ids: torch.Tensor
    """From 0 to 2, without a repeat in any column."""
    mask: torch.Tensor
    image: torch.Tensor
    heads: torch.Tensor

    @classmethod
    def drawn(cls):
        torch.manual_seed(0)
        odd = [math.nan, math.inf, -math.inf, 0, 0.5, 1.5, -2.5, 1e-6, -1e-4, 30, -30, 1]
        return cls(
            x=torch.randn(3, 4),
            y=torch.randn(3, 4),
            odd=torch.tensor(odd).reshape(3, 4),
            half=torch.randn(3, 4).half(),
            ints=torch.tensor([[7, -7, 3, 1], [-1, 9, -8, 2], [4, 5, -6, 11]], dtype=torch.int32),
            ids=torch.tensor([[2, 0, 1, 2], [0, 1, 2, 1]]),
            mask=torch.arange(12).reshape(3, 4) % 3 == 0,
            image=torch.randn(2, 4, 7, 6),
            heads=torch.randn(1, 4, 5, 8),
        )


def w(*shape):
    """Weights, which the reader folds."""
    return (torch.arange(math.prod(shape)) * 1.7 + len(shape)).sin().reshape(shape)


def each(names, use):
    return [
        lambda t, name=name: use(getattr(torch, name, None) or getattr(F, name), t)
        for name in names.split()
    ]


def written(t):
    whole = t.x.clone()
    row, flat = whole[1], whole.view(-1)
    before = row * 2
    whole[:, 1:3] = t.y[:, :2]
    whole.t()[0].add_(1).relu_()
    flat.mul_(3)
    whole.split(2, 1)[1].zero_()[0].fill_(5)
    return whole, row, before, flat.clone().unsqueeze_(0).transpose_(0, 1)


def put(x, index, values):
    x = x.clone()
    x[index] = values
    return x


def without_gradients(t):
    with torch.no_grad(), torch.autocast("cpu", enabled=False):
        return t.x.cos(), t.y.sin()


def resized(x, mode, **options):
    return F.interpolate(x, mode=mode, **options)


CASES = {
    "arithmetic": [
        *each("acos asin atanh", lambda f, t: f(t.x / 4)),
        *each("asinh atan cos cosh erf exp sin sinh tan", lambda f, t: f(t.x)),
        *each("acosh log log2 log10 rsqrt sqrt reciprocal", lambda f, t: f(t.x.abs() + 1)),
        *each("abs neg sign sgn ceil floor round trunc sigmoid tanh", lambda f, t: f(t.odd)),
        *each("isnan isinf isfinite", lambda f, t: (f(t.odd), f(t.ints))),
        *each("log1p expm1", lambda f, t: (f(t.x.abs()), f(t.x * 1e-6) * 1e6)),
        *each("add sub rsub", lambda f, t: (f(t.x, t.y[0], alpha=2), f(t.ints, 0.5))),
        *each("mul div maximum minimum", lambda f, t: (f(t.odd, t.y), f(t.ints, t.ints[0]))),
        *each("floor_divide remainder fmod", lambda f, t: (f(t.x, 0.3), f(t.ints, t.ints[0]))),
        *each("eq ne lt le gt ge", lambda f, t: (~f(t.odd, 0.5), f(t.odd, t.odd), f(t.ints, 1.5))),
        *each("logical_and logical_or logical_xor", lambda f, t: f(t.odd, t.mask)),
        *each(
            "bitwise_and bitwise_or bitwise_xor", lambda f, t: (f(t.ints, 6), f(t.mask, t.x > 0))
        ),
        lambda t: (~t.mask, ~t.ints, t.odd.logical_not(), t.mask + (t.x > 0), t.mask * t.mask[0]),
        lambda t: [x.div(y, rounding_mode="trunc") for x, y in ((t.x, 0.3), (t.ints, -2))],
        lambda t: (t.x**2, t.x**3, t.x.abs() ** t.y, 2**t.x, t.ints**2, t.ints.sqrt()),
        lambda t: (
            t.odd.clamp(-1, 2),
            t.odd.clamp(t.x, t.y),
            t.odd.clamp_min(1),
            t.ints.clamp_max(2),
        ),
        lambda t: (t.half * 1e5 / 1e5, t.half + t.x, t.half * t.x[0, 0], t.ints.floor()),
        lambda t: (torch.where(t.mask, t.x, 0.5), t.x.masked_fill(t.mask, -math.inf)),
        lambda t: (t.x.int(), t.odd.bool(), t.mask.float(), t.x.type_as(t.half)),
        without_gradients,
    ],
    "activations": [
        *each("relu relu6 hardtanh hardsigmoid leaky_relu elu selu celu", lambda f, t: f(t.odd)),
        *each("silu gelu hardswish mish softplus logsigmoid glu", lambda f, t: f(t.x * 3)),
        lambda t: (F.gelu(t.x, approximate="tanh"), F.softplus(t.x, 2, 1), F.celu(t.x, 2)),
        lambda t: (F.prelu(t.image, w(4)), F.threshold(t.odd, 0.5, 7), F.dropout(t.x, 0.5, False)),
    ],
    "creation": [
        *each("zeros ones", lambda f, t: t.x + f(4)),
        *each("zeros_like ones_like", lambda f, t: f(t.ints)),
        lambda t: (
            t.x.new_zeros(2),
            t.ints.new_ones(2),
            t.x.new_full([2], 3),
            t.x.new_empty(2).fill_(2),
        ),
        lambda t: (torch.full([2], 1.5), torch.full_like(t.x, 2), torch.tensor([1, 2]).add_(3)),
        lambda t: (torch.empty(3, 4).copy_(t.ints[0]), torch.empty_like(t.x).fill_(t.y[0, 0])),
        lambda t: (
            torch.arange(5),
            torch.arange(1, 2, 0.3),
            torch.linspace(0, 1, 7),
            torch.eye(2, 3),
        ),
    ],
    "movement": [
        lambda t: aten._reshape_alias(t.x, [12], [1]) * aten.scalar_tensor(2.5),
        lambda t: aten.lift_fresh(t.x + 1),
        lambda t: (t.image.flatten(1), t.image.permute(0, 2, 1, 3).reshape(14, -1), t.x.T),
        lambda t: (t.x[None].squeeze(), t.x.expand(2, 3, 4), t.x.repeat(2, 1, 2), t.x.detach()),
        lambda t: (torch.cat([t.x, t.ints], -1), torch.stack([t.x, t.y], -1), aten.alias(t.x)),
        lambda t: (
            t.image[1, -3:, ::2, -1],
            t.x.flip(0, 1),
            t.x.roll(5),
            t.x.roll((1, -1), (0, 1)),
        ),
        lambda t: (
            *t.image.chunk(3, 2),
            *t.x.split([1, 3], 1),
            *t.x.unbind(),
            *t.x.unsafe_chunk(2),
        ),
        lambda t: (t.x.slice_scatter(t.y[:, :2], 1, 0, 4, 2), t.x.select_scatter(t.y[0], 0, -1)),
        lambda t: (
            F.pad(t.image, (1, -2, 0, 3), value=2),
            F.pad(t.image, (1, 2, 2, 0), "circular"),
        ),
        lambda t: [
            F.pad(x, (2, -1, 1, 3, 0, 1)[: 2 * (x.ndim - 2)], mode)
            for x in (t.image[0], t.image, t.image[None])
            for mode in ("reflect", "replicate")
        ],
        lambda t: (t.odd.tril(), t.odd.triu(1), t.mask.tril(-1), t.x.repeat_interleave(2, 1)),
        lambda t: (F.pixel_shuffle(t.image, 2), F.pixel_unshuffle(t.image[0, :, 1:], 2)),
        lambda t: (t.image.unfold(2, 3, 2), F.unfold(t.image, (2, 3), (2, 1), (1, 0), (1, 2))),
        written,
    ],
    "indexing": [
        lambda t: (
            F.embedding(t.ids, w(3, 5)),
            t.x.index_select(1, t.ids[0]),
            t.x.gather(0, t.ids),
        ),
        lambda t: (
            t.x.scatter(0, t.ids, t.y),
            t.x.scatter(0, t.ids, 9),
            t.x.scatter_add(1, t.ids, t.y),
        ),
        lambda t: (t.x[:, t.ids - 2], t.image[:, t.ids, t.ids[0]], t.image[:, t.ids, :, t.ids[0]]),
        lambda t: (
            aten._unsafe_index(t.x, [t.ids]),
            put(t.x, t.mask, 2),
            put(t.x, t.ids[:, 0], t.y[0]),
        ),
        lambda t: put(t.image, (slice(None), t.ids[:, 0], t.ids[:, 1]), t.image[:, :2, 0] * 2),
        lambda t: put(
            t.image, (slice(None), t.ids[:, 0], slice(None), t.ids[:, 1]), t.image[:, :2, :, 0]
        ),
        lambda t: (
            t.x.index_copy(1, t.ids[:, 0], t.y[:, :2]),
            t.x.index_add(-1, t.ids[0], t.y, alpha=2),
        ),
    ],
    "products": [
        lambda t: (F.linear(t.image, w(5, 6), w(5)), F.linear(t.x, t.y), t.heads @ t.heads.mT),
        lambda t: (t.x.mm(t.y.T), t.x.mv(t.y[0]), t.x[0].dot(t.y[0]), t.x[0] @ t.y.T),
        lambda t: (t.odd.addmm(t.x, w(4, 4), beta=0), t.y.addmm(t.x, w(4, 4), beta=2, alpha=3)),
        lambda t: (
            w(5).baddbmm(t.heads[0], t.heads[0].mT),
            torch.einsum("bhid,bhjd->bij", t.heads, t.heads),
        ),
        lambda t: F.scaled_dot_product_attention(
            t.heads[..., :3, :], t.heads, t.heads, is_causal=True
        ),
        lambda t: F.scaled_dot_product_attention(t.heads, t.heads, t.heads, t.heads[..., :5] > 0.5),
        lambda t: F.scaled_dot_product_attention(
            t.heads, t.heads[:, :2], t.heads[:, 2:], w(5, 5), scale=0.2, enable_gqa=True
        ),
    ],
    "normalization": [
        lambda t: (t.image.softmax(1), t.x.log_softmax(-1)),
        lambda t: aten._safe_softmax(t.x.masked_fill(t.mask[:, :1], -math.inf), -1),
        lambda t: (
            F.layer_norm(t.image, [7, 6], w(7, 6), w(7, 6)),
            F.layer_norm(t.x, [4], eps=0.1),
        ),
        lambda t: (
            F.rms_norm(t.x, [4], w(4)),
            F.group_norm(t.image, 2, w(4), w(4)),
            F.normalize(t.x),
        ),
        lambda t: (
            F.batch_norm(t.image, w(4), w(4) + 2, w(4)),
            F.instance_norm(t.image, bias=w(4)),
        ),
        lambda t: aten.native_batch_norm(t.x, w(4), None, w(4), w(4) + 2, False, 0.1, 1e-3)[0],
        lambda t: aten._native_batch_norm_legit(t.x, None, None, True, 0.1, 1e-3)[0],
        lambda t: aten._native_batch_norm_legit_no_training(
            t.x, None, w(4), w(4), w(4) + 2, 0.1, 1e-3
        )[0],
    ],
    "reductions": [
        *each("sum mean prod amax amin", lambda f, t: (f(t.x), f(t.odd, -1, keepdim=True))),
        *each("max min var_mean std_mean", lambda f, t: f(t.image, 1)),
        *each("max min argmax argmin var std", lambda f, t: f(t.image)),
        *each("any all", lambda f, t: (f(t.mask), f(t.odd, 1))),
        *each("cumsum cumprod", lambda f, t: (f(t.x, 1), f(t.ints, 0))),
        lambda t: (t.mask.sum(0), t.x.argmax(0, True), t.x.var(1, False, True), t.x.logsumexp(0)),
        lambda t: (t.odd.argmax(1), t.odd.flip(1).argmin(1), t.mask.int().argmax(1)),
        lambda t: [torch.linalg.vector_norm(t.x, order, 1) for order in (0, 1, 2, 3, math.inf)],
    ],
    "sliding": [
        lambda t: F.conv2d(t.image, w(6, 2, 3, 2), w(6), (2, 1), (1, 0), (1, 2), 2),
        lambda t: (
            F.conv2d(t.image[0], w(3, 4, 3, 5), padding="same"),
            F.conv1d(t.image[0], w(2, 7, 3)),
        ),
        lambda t: F.conv3d(t.image[None], w(3, 2, 2, 2, 2), padding=1),
        lambda t: F.conv_transpose2d(t.image, w(4, 3, 3, 2), w(6), (2, 3), (1, 0), (1, 2), 2),
        lambda t: F.conv_transpose1d(t.image[0], w(7, 2, 3), stride=2, dilation=2),
        lambda t: (
            F.max_pool2d(t.image, 3, 2, 1, ceil_mode=True),
            F.max_pool1d(t.x, 2, dilation=2),
        ),
        lambda t: (F.max_pool3d(t.image, 2), F.avg_pool3d(t.image, 2), F.avg_pool1d(t.x, 2)),
        lambda t: [F.avg_pool2d(t.image, 3, 2, 1, True, *x) for x in ([True], [False], [True, 5])],
        lambda t: [F.adaptive_avg_pool2d(t.image, size) for size in (1, (1, 3), (3, 4), (9, 6))],
        lambda t: (F.adaptive_max_pool2d(t.image[0], (3, 2)), F.adaptive_max_pool3d(t.image, 1)),
        lambda t: (
            F.adaptive_avg_pool3d(t.image, 2),
            aten._adaptive_avg_pool3d(t.image, [1, 1, 2]),
        ),
        lambda t: (aten._adaptive_avg_pool2d(t.image, [7, 2]), F.adaptive_avg_pool1d(t.x, 3)),
        lambda t: [
            resized(x, mode, **options)
            for x in (t.image[0], t.image, t.image[None])
            for mode, options in (
                ("nearest", {"scale_factor": 1.7}),
                ("nearest-exact", {"size": 5}),
            )
        ],
        lambda t: [resized(t.image, "nearest", scale_factor=x) for x in (2, 3, 0.5, 1.3)],
        lambda t: [resized(t.image, x, scale_factor=1.1) for x in ("bilinear", "bicubic")],
        lambda t: [resized(t.image, x, scale_factor=(1.6, 0.7)) for x in ("bilinear", "bicubic")],
        lambda t: [
            resized(t.image, "bilinear", size=(1, 9), align_corners=x) for x in (True, False)
        ],
        lambda t: (
            resized(t.image[0], "linear", size=4),
            resized(t.image[None], "trilinear", size=5),
        ),
    ],
}
"""By the converters' families."""


class Together(nn.Module):
    """The results of several cases."""

    def __init__(self, cases):
        super().__init__()
        self.cases = cases

    def forward(self, *tensors):
        results = [case(Tensors(*tensors)) for case in self.cases]
        return [y for x in results for y in (x if isinstance(x, list | tuple) else [x])]
