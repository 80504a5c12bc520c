"""Functions, subgraphs, constants, and where the weights lie."""

import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tvm_acl as acl
from tests.models.readers.onnx.cases.quantized import QOPERATORS
from tests.models.readers.onnx.graphs import (
    Graph,
    by_onnx_runtime,
    by_tvm_acl,
    difference,
    floats,
    op,
    parsed,
    weights,
)

X = np.linspace(-2, 2, 6, dtype="float32").reshape(2, 3)


def assert_agrees(model, **inputs):
    pairs = zip(by_tvm_acl(model, inputs), by_onnx_runtime(model, inputs), strict=True)
    assert not any(difference(*pair) for pair in pairs)


def kinds(model):
    return [layer.name for layer in acl.load_model(model).layers.values()]


def test_functions_nest_take_attributes_and_may_bear_an_operators_name():
    header = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    model = parsed(f"""
        main (float[2, 3] x) => (float[2, 3] y, float[2, 3] z) {{
            y = local.Twice<slope = 0.25>(x)
            z = local.Softmax(x)
        }}
        {header} Twice<slope>(x) => (y) {{
            z = local.Softmax<alpha: float = @slope>(x)
            y = local.Softmax<alpha: float = @slope>(z)
        }}
        {header} Softmax<alpha: float = 3.0>(y) => (x) {{
            x = LeakyRelu<alpha: float = @alpha>(y)
        }}""")
    y, z = by_tvm_acl(model, {"x": X})
    np.testing.assert_allclose(y, np.where(X < 0, X / 16, X))
    np.testing.assert_allclose(z, np.where(X < 0, X * 3, X))


def test_a_branch_sees_the_tensors_around_it_and_a_dead_one_is_not_read():
    model = parsed("""
        main (float[2, 3] x) => (float[2, 3] y) <int64 six = {6}> {
            size = Size(x)
            fits = Equal(size, six)
            y = If(fits) <
                then_branch = a () => (float[2, 3] u) {u = Neg(x)},
                else_branch = b () => (float[2, 3] v) {v = RandomUniformLike(x)}
            >
        }""")
    assert_agrees(model, x=X)


def test_arithmetic_on_shapes_leaves_no_layer():
    x = floats(2, 6, 4)
    size = op("Gather", op("Shape", x), 1)
    half = op("Cast", op("Ceil", op("Div", op("Cast", size, to=1), 2.0)), to=7)
    shape = op("Concat", [-1], op("Unsqueeze", op("Mul", half, 4), [0]), axis=0)
    graph = Graph([op("MatMul", op("Reshape", x, shape), weights(12, 5))])
    assert kinds(graph.model) == ["fully_connected"]
    assert_agrees(graph.model, **graph.inputs)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [2, 1]]], ids=["flat", "coordinates"])
@pytest.mark.parametrize("form", ["initializer", "sparse initializer", "node", "sparse node"])
def test_a_constant_is_the_same_in_every_form(form, indices):
    model = parsed("main (float[2, 3] x) => (float[2, 2] y) {y = MatMul(x, w)}")
    array, graph = np.float32([[0, 2], [0, 0], [0, 3]]), model.graph
    dense, values = (numpy_helper.from_array(x, "w") for x in (array, array[array != 0]))
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [3, 2])
    if form == "initializer":
        graph.initializer.append(dense)
    elif form == "sparse initializer":
        graph.sparse_initializer.append(sparse)
    else:
        value = {"value": dense} if form == "node" else {"sparse_value": sparse}
        graph.node.insert(0, helper.make_node("Constant", [], ["w"], **value))
    loaded = acl.load_model(model)
    assert [layer.name for layer in loaded.layers.values()] == ["fully_connected"]
    np.testing.assert_allclose(acl.reference(loaded, X), X @ array, rtol=1e-6)


def test_qoperator_products_run_in_integers():
    found = kinds(Graph(QOPERATORS[:3]).model)
    assert (found.count("gemm_convolution"), found.count("fully_connected")) == (1, 2)
    assert "fallback" not in found


def test_a_model_proto_is_left_as_it_was():
    model = Graph([op("MatMul", floats(2, 3), weights(3, 4))]).model
    before = model.SerializeToString()
    assert kinds(model) == ["fully_connected"]
    assert model.SerializeToString() == before


def test_a_weight_that_three_layers_use_is_stored_once():
    x, shared = floats(1, 64), weights(64, 64)
    for _ in range(3):
        x = op("Relu", op("MatMul", x, shared))
    stored = acl.load_model(Graph([x]).model).graph().weights
    assert [array.nbytes for array in stored.values()] == [64 * 64 * 4]


def save_apart(path, location):
    """Returns the bytes that belong at `location`."""
    model = Graph([op("MatMul", floats(2, 3), weights(3, 4))]).model
    (tensor,) = model.graph.initializer
    content = tensor.raw_data
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return content


def test_external_data_in_the_layout_of_hugging_faces_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "main"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    (blobs / "b2").write_bytes(save_apart(blobs / "a1", "net.onnx_data"))
    (snapshot / "net.onnx").symlink_to("../../blobs/a1")
    (snapshot / "net.onnx_data").symlink_to("../../blobs/b2")
    assert kinds(snapshot / "net.onnx") == ["fully_connected"]


@pytest.mark.parametrize("location", ["../data", "inner/../../data", "{root}/data", "link"])
def test_external_data_outside_the_models_folder_is_refused(tmp_path, location):
    path = tmp_path / "model" / "net.onnx"
    (path.parent / "inner").mkdir(parents=True)
    (path.parent / "link").symlink_to("../data")
    (tmp_path / "data").write_bytes(save_apart(path, location.format(root=tmp_path)))
    with pytest.raises(acl.ValidationError, match="outside the model's folder"):
        acl.load_model(path)


def test_a_model_proto_cannot_have_external_data(tmp_path):
    save_apart(tmp_path / "net.onnx", "data")
    with pytest.raises(acl.ValidationError, match="give the model's path instead"):
        acl.load_model(onnx.load(tmp_path / "net.onnx", load_external_data=False))


def calls_to_load(blocks):
    """Python's calls, and its calls of C, for a chain of residual blocks."""
    lines = [
        f"a{n} = MatMul(x{n}, w) b{n} = Cos(a{n}) s{n} = Shape(b{n}) c{n} = Reshape(b{n}, s{n}) "
        f"x{n + 1} = Add(c{n}, x{n})"
        for n in range(blocks)
    ]
    model = parsed(
        f"main (float[2, 2] x0) => (float[2, 2] x{blocks}) <float[2, 2] w = {{1, 2, 3, 4}}>"
        f"{{{' '.join(lines)}}}"
    )
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        acl.load_model(model)
    finally:
        sys.setprofile(None)
    return calls


def test_ten_times_the_nodes_take_ten_times_the_work():
    calls_to_load(1)  # for the imports
    assert calls_to_load(30) < 11 * calls_to_load(3)
