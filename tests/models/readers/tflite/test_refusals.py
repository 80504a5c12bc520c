"""Files that cannot be read, or that ask for too much."""

import cProfile
import pstats

import numpy as np
import pytest

import tests.models.readers.tflite.cases  # noqa: F401
import tvm_acl as acl
from tests.models.networks import classifier
from tests.models.readers.tflite.draws import Draw, drawn


def refusal(save, d):
    with pytest.raises(acl.ValidationError) as caught:
        acl.load_model(save(d.content()))
    return str(caught.value)


def named(d, name, shape=(2, 3)):
    number = d.result(shape=shape)
    d.graph.tensors[number].name = name
    return [number]


def test_every_unsupported_node_is_listed_at_once(save):
    d = Draw()
    body, x = d.subgraph(), d.given([2, 3])
    d.operator("acme.Blur", [x], blurred := named(d, "blurred"))
    d.operator("ABS", blurred, fine := named(d, "fine"))
    d.operator("ADD", [*fine, x], named(d, "signs"), "Add", fusedActivationFunction=5)
    d.operator("TANH", [x], named(d, "future"))
    d.model.operatorCodes[-1].version = 99
    body.operator("UNIQUE", [body.given([2, 3])], named(body, "inner"))
    d.operator("CALL", [x], named(d, "called"), "Call", subgraph=body.number)
    assert refusal(save, d).split(": ", 1)[1].splitlines() == [
        "4 nodes are unsupported:",
        "  'blurred' (acme.Blur, version 1): this operator is not supported",
        "  'signs' (ADD, version 1): fused_activation_function=SIGN_BIT is not supported",
        "  'future' (TANH, version 99): the newest version that is supported is 3",
        "  'inner' (UNIQUE, version 1): this operator is not supported",
    ]


def test_a_custom_operator_is_not_the_builtin_of_its_name(save):
    d = Draw("acme")
    d.apply([d.given([3])])
    d.model.operatorCodes[0].customCode = "RELU"
    assert "(RELU, version 1): this operator is not supported" in refusal(save, d)


def indexed(kind, make, index):
    """A use of `index` on an axis of 4, where `make` gives the tensor that holds it."""
    d = Draw(kind)
    places, x = getattr(d, make)([1, 1], "int32", [[index]]), d.given([4, 1], values=range(1, 5))
    if kind == "SCATTER_ND":
        d.apply([places, d.given([1, 1], values=[5]), d.integers([4, 1])])
    else:
        d.apply([x, places], None, "Gather" * (kind == "GATHER"))
    return d


@pytest.mark.parametrize("kind", ["GATHER", "GATHER_ND", "SCATTER_ND"])
def test_no_index_reaches_outside_its_tensor(save, kind):
    for index in (4, -5, 2_000_000_000):
        assert f"index [{index}] is outside" in refusal(save, indexed(kind, "constant", index))
    d = indexed(kind, "given", 0)
    module = acl.build(acl.load_model(save(d.content())))
    for index in (-1, 5, -(2**31), 2**31 - 1):
        want = np.eye(4)[index % 4] * 5 if kind == "SCATTER_ND" else [index % 4 + 1]
        np.testing.assert_array_equal(module(np.int32([[index]]), *d.arrays()[1:]).ravel(), want)


def test_a_huge_constant_is_refused_before_it_is_made(save):
    d = Draw("FILL")
    d.apply([d.integers([33000, 33000]), d.constant([])])
    assert "needs 4356000000 bytes; the limit" in refusal(save, d)


def test_an_endless_loop(save):
    d = Draw("WHILE")
    test, body = d.subgraph(), d.subgraph()
    test.given([1])
    test.graph.outputs.append(test.constant([], "bool", True))
    body.graph.outputs.append(body.given([1]))
    d.apply([d.given([1])], None, "While", condSubgraphIndex=1, bodySubgraphIndex=2)
    assert "repeat more than 20000 operators" in refusal(save, d)


def test_a_subgraph_that_calls_itself_twice(save):
    d = Draw("CALL")
    x = d.given([1])
    for _ in range(2):
        d.apply([x], None, "Call", subgraph=0)
    message = refusal(save, d)
    assert "more than 32 deep" in message
    assert len(message.splitlines()) < 9


def damaged(content, count):
    """With a few bytes changed, to values that offsets, sizes and codes are likely to mind."""
    random = np.random.default_rng(0)
    for _ in range(count):
        copy = np.frombuffer(content, np.uint8).copy()
        places = random.integers(len(copy), size=random.integers(1, 4))
        copy[places] = random.choice([0, 1, 2, 3, 8, 127, 128, 255], len(places))
        yield copy.tobytes()


@pytest.mark.parametrize("count", [20, pytest.param(300, marks=pytest.mark.sweep)])
@pytest.mark.parametrize("kind", ["classifier", "DENSIFY", "LSTM", "TRANSPOSE_CONV", "WHILE"])
def test_a_damaged_file_loads_or_is_refused_in_our_words(save, capfd, kind, count):
    whole = classifier("qasymm8") if kind == "classifier" else drawn(kind, "float32", 0).content()
    refused = []
    for content in damaged(whole, count):
        try:
            acl.load_model(save(content, "tflite"))
        except acl.ValidationError as error:
            refused.append(str(error))
    assert refused
    assert not [x for x in refused if "Check failed" in x or "tvm::" in x or "Error" in x]
    assert capfd.readouterr() == ("", "")


def test_ten_times_the_nodes_take_ten_times_the_calls(save):
    def calls(count):
        d = Draw()
        x = d.given([1, 4])
        for _ in range(count):
            d.operator(
                "FULLY_CONNECTED", [x, d.weights([4, 4])], [y := d.empty()], "FullyConnected"
            )
            d.operator("ADD", [x, y], [x := d.empty()], "Add")
        d.graph.outputs.append(x)
        path, profile = save(d.content()), cProfile.Profile()
        profile.runcall(acl.load_model, path)
        return pstats.Stats(profile).total_calls

    calls(1)  # Imports are not counted.
    assert calls(60) < 11 * calls(6)
