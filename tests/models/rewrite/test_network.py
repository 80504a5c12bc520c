import sys

import numpy as np
import pytest
from tvm import relax
from tvm.relax import op as R

import tvm_acl as acl
from tvm_acl.compiler.arena import Lifetime, largest_live_set, lay_out
from tvm_acl.models.rewrite import canonical
from tvm_acl.models.rewrite.network import Imported, model_of

RANDOM = np.random.default_rng(0)


def imported(body, shape=(4, 8)):
    """`body(emit, x)` returns the outputs, and `emit(expr, name)` binds a named variable."""
    builder, x = relax.BlockBuilder(), relax.Var("x", relax.TensorType(shape, "float32"))
    with builder.function("main", [x]):
        with builder.dataflow():
            results = body(builder.emit, x)
            whole = builder.emit_output(relax.Tuple(results))
        builder.emit_func_output(whole)
    return Imported(builder.get(), [f"y{i}" for i in range(len(results))], {})


def weights(*shape):
    return relax.const(RANDOM.normal(size=shape).astype("f4"))


def reasons(body, shape=(4, 8)):
    model = model_of(imported(body, shape), True)
    assert model._leftovers.keys() == model.fallbacks.keys()
    return [[tuple(part) for part in parts] for parts in model._leftovers.values()]


def test_groups_that_are_alike_keep_their_own_names():
    def body(emit, x):
        for block in "ab":
            x = emit(R.matmul(x, weights(8, 8)), f"{block}_product")
            x = emit(R.sinh(emit(R.cosh(x), f"{block}_first")), f"{block}_second")
        return [emit(R.nn.softmax(x), "y")]

    none = "tvm-acl has no operator for it"
    assert reasons(body) == [
        [("cosh", f"{block}_first", none), ("sinh", f"{block}_second", none)] for block in "ab"
    ]


def test_a_rule_states_its_reason():
    def body(emit, x):
        pooled = emit(R.nn.max_pool2d(x, 2, dilation=2, layout="NHWC"), "pooled")
        return [emit(R.nn.softmax(pooled), "y"), x]

    assert reasons(body, (1, 6, 6, 2)) == [
        [("max_pool2d", "pooled", "Pooling has no dilation")],
        [("copy", "", "an output repeats an input, a constant or another output")],
    ]


def test_every_call_without_loops_is_named_at_once():
    def body(emit, x):
        return [emit(R.sort(x), "sorted"), emit(R.nonzero(x), "found")]

    with pytest.raises(acl.ValidationError, match=r"(?s)sort at 'sorted'.*nonzero at 'found'"):
        model_of(imported(body), True)


def test_tvms_words_do_not_reach_the_user(monkeypatch):
    def broken(flow, call):
        raise RuntimeError("InternalError: Check failed")

    monkeypatch.setitem(canonical.RULES, "cosh", broken)
    with pytest.raises(acl.ValidationError, match=r"^cosh at 'bent' has a form") as caught:
        model_of(imported(lambda emit, x: [emit(R.cosh(x), "bent")]), True)
    assert "Check failed" in str(caught.value.__cause__)


def test_a_weight_that_three_layers_use_is_stored_once():
    shared = weights(8, 8)

    def body(emit, x):
        for _ in range(3):
            x = emit(R.nn.softmax(emit(R.matmul(x, shared))))
        return [x]

    assert [x.shape for x in model_of(imported(body), True).graph().weights.values()] == [(8, 8)]


def test_a_constant_that_is_read_twice_is_worked_out_once():
    def body(emit, x):
        doubled = relax.const(np.eye(8, dtype="f4"))
        for _ in range(60):
            doubled = emit(R.add(doubled, doubled))
        return [emit(R.matmul(x, doubled))]

    (weight,) = model_of(imported(body), True).graph().weights.values()
    assert (weight == np.eye(8) * 2.0**60).all()


def lines_run(work):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def test_rewriting_grows_no_faster_than_the_model():
    def work(blocks):
        def body(emit, x):
            results = []
            for _ in range(blocks):
                x = emit(R.nn.relu(emit(R.add(emit(R.matmul(x, weights(8, 8))), weights(8)))))
                results.append(x := emit(R.cosh(x)))
            return results

        given = imported(body)
        return lines_run(lambda: largest_live_set(model_of(given, True).graph()))

    work(1)
    assert work(100) < 10.5 * work(10)


@pytest.mark.parametrize("span", [2, 10**6], ids=["a chain", "all at once"])
def test_planning_grows_no_faster_than_the_model(span):
    def work(count):
        lives = {time: Lifetime(64, time, time + span) for time in range(count)}
        return lines_run(lambda: lay_out(lives))

    assert work(5200) < 10.5 * work(520)
