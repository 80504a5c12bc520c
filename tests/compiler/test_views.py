"""Concatenations and slices that cost no step, because their tensors lie within each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tvm_acl as acl
from tests.opencl import checking
from tvm_acl.compiler.views import Runs, Views
from tvm_acl.core.graph import Graph, Node
from tvm_acl.ops.graph.model import Model
from tvm_acl.ops.movement.slice import Slice


def image(channels, width=3):
    return acl.TensorInfo((1, 2, width, channels), "f32", layout="NHWC")


def model(**layers):
    """Each layer is an operator and its inputs' names. "x" is the input, and "y" the output."""
    nodes = tuple(
        Node(name, op, dict(zip(op.inputs, sources, strict=True)), {"dst": name})
        for name, (op, *sources) in layers.items()
    )
    return Model(
        Graph(nodes, {"x": next(iter(nodes[0].op.inputs.values()))}, {"y": nodes[-1].op.dst})
    )


def channels(whole, first, count):
    return Slice(image(whole), image(count), start=(0, 0, 0, first))


def join(*counts):
    return acl.Concatenate([image(count) for count in counts])


def rectified(count):
    return acl.Activation(image(count), activation="relu")


def gated(count):
    epilogue = acl.Epilogue([("maximum", "other")], other=image(count))
    return acl.Activation(image(count), activation=epilogue)


NESTED = model(
    half=(channels(36, 19, 17), "x"),
    pooled=(acl.Pooling(image(17), kernel=3, pad=1), "half"),
    gate=(gated(17), "pooled", "half"),
    inner=(join(17, 17), "pooled", "gate"),
    piece=(channels(34, 10, 20), "inner"),
    last=(rectified(20), "piece"),
    y=(join(34, 36, 20), "inner", "x", "last"),
)
MODELS = {
    "nested": (NESTED, ["pooled", "gate", "last", "y"]),
    "twice": (model(a=(rectified(16), "x"), y=(join(16, 16), "a", "a")), ["a", "y"]),
    "narrow": (
        model(a=(rectified(3), "x"), b=(gated(3), "a", "x"), y=(join(3, 3), "a", "b")),
        ["a", "b", "y", "y"],
    ),
    "rows": (
        model(
            a=(rectified(3), "x"),
            b=(gated(3), "a", "x"),
            both=(acl.Concatenate([image(3)] * 2, axis=2), "a", "b"),
            y=(acl.Softmax(image(3, width=6)), "both"),
        ),
        ["a", "b", "both", "both", "y"],
    ),
    "dense": (
        model(
            a=(rectified(3), "x"),
            b=(gated(3), "a", "x"),
            y=(acl.Concatenate([image(3)] * 2, axis=1), "a", "b"),
        ),
        ["a", "b"],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_steps_that_are_left(harness, name):
    network, left = MODELS[name]
    assert [step.node for step in acl.build(network)._code.plan.run] == left
    harness.check(network)


@pytest.mark.parametrize("name", ["nested", "dense"])
def test_on_opencl(name):
    checking.check(MODELS[name][0])


def test_on_arm_with_threads(harness):
    harness.check(NESTED, "cortex-a76", threads=2)


def test_a_schedule_of_the_callers_sees_the_operator_as_it_is():
    graph = NESTED.graph()
    views = Views(graph, (), as_given={"pooled", "y"})
    for node in graph.nodes[1], graph.nodes[-1]:
        assert views.nodes_for(node) == [node]


def places(runs):
    return (
        runs.offset + np.arange(runs.rows)[:, None] * runs.pitch + np.arange(runs.width)
    ).ravel()


def box(data, array):
    starts = [data.draw(st.just(0) | st.integers(0, size - 1)) for size in array.shape]
    sizes = [
        data.draw(st.just(n - x) | st.integers(1, n - x))
        for n, x in zip(array.shape, starts, strict=True)
    ]
    part = array[tuple(slice(x, x + n) for x, n in zip(starts, sizes, strict=True))]
    return Runs.of_box(array.shape, starts, sizes), part


@settings(max_examples=300)
@given(st.data(), st.lists(st.integers(1, 4), min_size=1, max_size=4))
def test_runs_are_where_numpy_has_the_elements(data, shape):
    whole = np.arange(np.prod(shape)).reshape(shape)
    outer, part = box(data, whole)
    inner, piece = box(data, part.reshape(data.draw(st.sampled_from([part.shape, -1]))))
    for runs, array in (outer, part), (outer and inner and inner.within(outer), piece):
        if runs:
            assert places(runs).tolist() == array.ravel().tolist()
            if info := runs.describing(acl.TensorInfo(array.shape, "u8"), whole.size):
                steps = np.tensordot(info.strides, np.indices(array.shape), 1)
                assert (runs.offset + steps == array).all()
                assert 0 <= runs.offset - info.offset_first_element <= whole.size - info.total_size
