"""Hypothesis strategies for the parts of an operator."""

from hypothesis import strategies as st

import tvm_acl as acl
from tests.support.harness import I8MM, PAIRWISE, SCHEDULES, TARGETS
from tvm_acl.schedules.builtin import builtin

targets = st.sampled_from([*TARGETS, I8MM, PAIRWISE])
schedules = st.sampled_from(SCHEDULES)
threads = st.sampled_from([1, 1, 2, 3])
paddings = st.one_of(st.just(0), st.tuples(*[st.integers(0, 5)] * 4))
activations = st.sampled_from([None, "relu", "relu6", (-0.75, 1.25), (None, 0.5)])
asymmetric = st.sampled_from(["qasymm8", "qasymm8_signed"])

# Below, at and above the tiles' sizes and their multiples.
sizes = st.sampled_from([17, 1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 24, 31, 33, 48, 50, 65])


@st.composite
def tensors(draw, shape, dtype, channels=1, **fields):
    """Padded at random, and never resizable. `channels` is for per-channel scales."""
    if dtype == "qsymm8_per_channel":
        spread = draw(st.sampled_from([1, 30, 3000]))
        fields["scale"] = [0.002 * (1 + spread * (n * 7 % 11) / 11) for n in range(channels)]
    elif dtype in ("qasymm8", "qasymm8_signed"):
        zero_point = draw(st.sampled_from([121, 0, 128, 255]))
        fields.setdefault("scale", 0.02)
        fields["zero_point"] = zero_point - 128 * (dtype == "qasymm8_signed")
    return acl.TensorInfo(shape, dtype, padding=draw(paddings), resizable=False, **fields)


@st.composite
def layer_types(draw, quantized):
    """The types of the input, the weights, the bias and dst."""
    if not quantized:
        return [draw(st.sampled_from(["f32", "f16"]))] * 4
    weights = draw(st.one_of(asymmetric, st.just("qsymm8_per_channel")))
    return [
        draw(asymmetric),
        weights,
        "s32",
        draw(st.one_of(asymmetric, asymmetric, st.just("s32"))),
    ]


@st.composite
def outputs(draw, dtype):
    """A dst whose shape is left to infer. Its scale ranges from saturating to vanishing."""
    if not dtype.startswith("q"):
        return draw(tensors(None, dtype))
    return draw(tensors(None, dtype, scale=draw(st.sampled_from([0.11, 0.9, 1e-4, 300.0]))))


@st.composite
def epilogues(draw, shape, channel_axis=-1, dtype="f32"):
    """For a `dst` of this shape: a named curve, slopes by channel, or steps with operands."""
    slopes = [n % 5 / 4 - 0.25 for n in range(shape[channel_axis])]
    whole, part = (draw(tensors(x, dtype)) for x in (shape, shape[-1:]))
    gated = ["sigmoid", ("multiply", "%0"), ("multiply", "gate"), ("add", "residual"), "relu"]
    choices = [
        acl.Epilogue(gated, gate=part, residual=whole),
        ("prelu", slopes),
        acl.Epilogue([("add", "residual"), "gelu"], residual=whole),
        *("silu", "hard_swish", ("leaky_relu", 0.2), ("elu", 0.5), "gelu_tanh", "tanh"),
    ]
    return draw(st.sampled_from(choices))


def constants(op):
    return st.sets(st.sampled_from(list(op.inputs)))


def check_somehow(harness, op, data, **options):
    """On any target, with any of the inputs constant, on any number of threads."""
    target, fixed = data.draw(targets), data.draw(constants(op))
    harness.check(op, target, constants=fixed, threads=data.draw(threads), **options)


def knobs(op, target="host"):
    """Any point of the space that tuning searches."""
    target = acl.Target.parse(target)
    space = builtin(op, target).space_for(acl.Job(op, target))
    return st.fixed_dictionaries({name: st.sampled_from(x) for name, x in space.items()})


def in_layout(layout, n, y, x, c):
    return (n, y, x, c) if layout == "NHWC" else (n, c, y, x)


def pairs(*values):
    return st.tuples(*[st.sampled_from(values)] * 2)
