"""The kernels that only move elements: their recorded cases, and random configurations of them."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st

import tvm_acl as acl
from tests.support import vectors
from tests.support.harness import I8MM, TARGETS

CPUS = [*TARGETS, I8MM]

_KERNELS = (acl.Im2Col, acl.Col2Im, acl.WeightsReshape, acl.SpaceToBatch, acl.BatchToSpace)


def translate(case):
    """The class and the arguments for a recorded case."""
    (kernel,) = (each for each in _KERNELS if case["op"].startswith(f"NE{each.__name__}"))
    arguments, params = vectors.infos(case), case["params"]
    arguments["src"] = arguments["src"].replace(layout=arguments["src"].layout or "NCHW")
    if "block_shape" in arguments:
        return kernel, arguments
    arguments |= vectors.spatial(
        params, "kernel", "stride", "pad", "dilation", "convolved", "block"
    )
    if "pad_before" in params:
        arguments["pad"] = _sides(params)
    if "has_bias" in params:
        arguments["has_bias"] = params["has_bias"]
    return kernel, arguments


def configure(case):
    kernel, arguments = translate(case)
    return kernel(**arguments)


def run_time_values(case):
    """ACL's tensors are x first; ours hold the same values as `block` and `pad`."""
    params, values = case["params"], {}
    if "block_shape" in case["tensors"]:
        values["block_shape"] = np.array(params["block"][::-1], np.int32)
    if "paddings" in case["tensors"]:
        values["paddings"] = np.array(_sides(params), np.int32)
    return values


def _sides(params):
    return list(zip(params["pad_before"], params["pad_after"], strict=True))[::-1]


def spread(families, settings):
    """Each value case with each setting. Outside a sweep, the cases take the settings in turn."""
    return [
        pytest.param(
            *case.values,
            setting,
            id=f"{case.id}-{setting if isinstance(setting, str) else '-'.join(setting)}",
            marks=() if number % len(settings) == turn else pytest.mark.sweep,
        )
        for family in families
        for number, case in enumerate(vectors.cases("values", family))
        for turn, setting in enumerate(settings)
    ]


def check_recorded(harness, case, target, schedule="auto"):
    op, arrays = configure(case), vectors.arrays(case) | run_time_values(case)
    want = arrays.pop("dst")
    vectors.assert_recorded(case, harness.check(op, target, arrays, schedule=schedule), want)


def check_geometry(case):
    op, expected = configure(case), case["expect"]
    vectors.assert_window(op.window, expected["window"])
    for name, recorded in expected["tensors"].items():
        vectors.assert_geometry(getattr(op, name), recorded)
    assert acl.from_dict(op.to_dict()) == op


def _pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


_LAYOUTS = st.sampled_from(["NHWC", "NCHW"])
_PADDINGS = st.sampled_from([0, 0, (1, 3, 2, 1), (2, 0, 1, 0)])
_MEANINGS = st.sampled_from(
    [
        {"dtype": "qasymm8", "scale": 0.5, "zero_point": 121},
        {"dtype": "f32"},
        {"dtype": "f16"},
        {"dtype": "qasymm8_signed", "scale": 0.5, "zero_point": -7},
        {"dtype": "s16"},
    ]
)


@st.composite
def _tensors(draw, shape, layout=None):
    """`src`, and a `dst` that has only its padding."""
    src = acl.TensorInfo(shape, **draw(_MEANINGS), layout=layout, padding=draw(_PADDINGS))
    return {"src": src, "dst": acl.TensorInfo(padding=draw(_PADDINGS))}


@st.composite
def _images(draw, batch, height, width, channels):
    layout = draw(_LAYOUTS)
    shape = (height, width, channels) if layout == "NHWC" else (channels, height, width)
    return draw(_tensors(shape if batch == 1 and draw(st.booleans()) else (batch, *shape), layout))


@st.composite
def im2cols(draw):
    kernel, dilation, spare = draw(_pairs(1, 3)), draw(_pairs(1, 2)), draw(_pairs(1, 5))
    size = [(k - 1) * gap + more for k, gap, more in zip(kernel, dilation, spare, strict=True)]
    batch, groups = draw(_pairs(1, 2))
    tensors = draw(_images(batch, *size, groups * draw(st.sampled_from([1, 3, 4, 19]))))
    return acl.Im2Col(
        **tensors,
        kernel=kernel,
        stride=draw(_pairs(1, 3)),
        pad=draw(st.tuples(_pairs(0, 3), _pairs(0, 3)) | st.just("same")),
        dilation=dilation,
        has_bias=not tensors["src"].dtype.is_quantized and draw(st.booleans()),
        groups=groups,
    )


@st.composite
def col2ims(draw):
    (batch, groups), convolved = draw(_pairs(1, 3)), draw(_pairs(1, 6))
    shape = (batch, groups, math.prod(convolved), draw(st.integers(1, 9)))
    return acl.Col2Im(**draw(_tensors(shape)), convolved=convolved, groups=groups)


@st.composite
def weights_reshapes(draw):
    groups, columns = draw(_pairs(1, 3))
    tensors = draw(_tensors((groups * columns, *draw(_pairs(1, 3)), draw(st.integers(1, 9)))))
    if not tensors["src"].dtype.is_quantized and draw(st.booleans()):
        tensors["bias"] = acl.TensorInfo((groups * columns,), tensors["src"].dtype)
    return acl.WeightsReshape(**tensors, groups=groups)


BLOCK_SHAPE, PADDINGS = acl.TensorInfo((2,), "s32"), acl.TensorInfo((2, 2), "s32")

_CHANNELS = st.sampled_from([3, 1, 2, 4, 6, 21, 40])
_COLUMNS = st.sampled_from([17, 1, 3, 7, 16, 37])
"""Of blocks: below, at and above a tile."""


@st.composite
def _grids(draw):
    """A block, the size of the small images, and margins that leave some of the large one."""
    block, size = draw(_pairs(1, 5)), (draw(st.integers(1, 3)), draw(_COLUMNS))
    margins = []
    for whole in np.multiply(block, size).tolist():
        before = draw(st.integers(0, min(5, whole - 1)))
        margins.append((before, draw(st.integers(0, min(5, whole - 1 - before)))))
    return block, size, margins


@st.composite
def space_to_batches(draw):
    block, size, pad = draw(_grids())
    space = (np.multiply(block, size) - np.sum(pad, axis=1)).tolist()
    tensors = draw(_images(draw(st.integers(1, 2)), *space, draw(_CHANNELS)))
    tensors["dst"] = acl.SpaceToBatch(**tensors, block=block, pad=pad).dst
    return acl.SpaceToBatch(
        **tensors,
        **draw(st.sampled_from([{"block": block}, {"block_shape": BLOCK_SHAPE}])),
        **draw(st.sampled_from([{"pad": pad}, {"paddings": PADDINGS}])),
    )


@st.composite
def batch_to_spaces(draw):
    block, size, crop = draw(_grids())
    tensors = draw(_images(draw(st.integers(1, 2)) * math.prod(block), *size, draw(_CHANNELS)))
    tensors["dst"] = acl.BatchToSpace(**tensors, block=block, crop=crop).dst
    given = draw(st.sampled_from([{"block": block}, {"block_shape": BLOCK_SHAPE}]))
    return acl.BatchToSpace(**tensors, **given, crop=crop)
