"""State that lasts from call to call, held against the same model with its state passed by hand."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import tvm_acl as acl
from tests.compiler.export.programs import execute, link
from tests.models.peers import onnxruntime
from tvm_acl.compiler import assemble
from tvm_acl.compiler.calls import Call, Memory, in_place
from tvm_acl.models.load import read_model
from tvm_acl.models.readers.imported import Carried
from tvm_acl.models.rewrite.network import model_of
from tvm_acl.models.state import with_state
from tvm_acl.models.stepwise import first_mismatch, later_mismatch, run_layers

# h is overwritten; sum is read by the step that updates it; a and b change places; last is the
# input itself; kept never changes; and y is both an output and the next value of echo.
NET = """
<ir_version: 8, opset_import: ["": 17]>
net (float[2, 5] x, float[2, 5] h, float[2, 5] sum, float[2, 5] a, float[2, 5] b,
     float[2, 5] last, float[2, 5] kept, float[2, 5] echo)
 => (float[2, 5] y, float[2, 5] h2, float[2, 5] sum2, float[2, 5] a2, float[2, 5] b2,
     float[2, 5] last2, float[2, 5] kept2, float[2, 5] echo2) {
    mixed = MatMul(h, w)
    driven = Add(mixed, x)
    h2 = Atan(driven)
    sum2 = Add(sum, h2)
    a2 = Identity(b)
    b2 = Identity(a)
    last2 = Identity(x)
    kept2 = Identity(kept)
    t1 = Add(sum2, a)
    t2 = Sub(t1, last)
    t3 = Add(t2, kept)
    y = Sub(t3, echo)
    echo2 = Identity(y)
}"""
NAMES = ["h", "sum", "a", "b", "last", "kept", "echo"]
RANDOM = np.random.default_rng(0)
INITIAL = {name: RANDOM.normal(size=(2, 5)).astype("f4") for name in ("a", "kept")}
WEIGHTS = RANDOM.normal(size=(5, 5)).astype("f4")
XS = RANDOM.normal(size=(4, 2, 5)).astype("f4")


def written(folder, text, **weights):
    net = onnx.parser.parse_model(text)
    net.graph.initializer.extend(onnx.numpy_helper.from_array(x, key) for key, x in weights.items())
    onnx.save(net, folder / "net.onnx")
    return folder / "net.onnx"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return written(tmp_path_factory.mktemp("state"), NET, w=WEIGHTS)


@pytest.fixture(scope="module")
def model(path):
    state = {name: Carried(f"{name}2", INITIAL.get(name)) for name in NAMES}
    return model_of(read_model(path)._replace(state=state), fast_math=True)


def by_hand(path, initial):
    state, ys = {name: initial.get(name, np.zeros((2, 5), "f4")) for name in NAMES}, []
    for x in XS:
        results = onnxruntime(path, {"x": x, **state})
        state = {name: results[f"{name}2"] for name in NAMES}
        ys.append(results["y"])
    return ys


@pytest.fixture(scope="module")
def want(path):
    return by_hand(path, INITIAL)


def close(got, want):
    np.testing.assert_allclose(got, want, atol=1e-5)


@pytest.mark.parametrize(
    ("target", "place"),
    [("host", None), ("cortex-a53", "qemu"), ("opencl", "local")],
    ids=["host", "qemu", "opencl"],
)
def test_each_load_keeps_its_own_state_until_reset(model, want, target, place):
    module = acl.build(model, target, threads=2)
    module.reset()
    with acl.connect(place) as device:
        one, other = device.load(module), module if place is None else device.load(module)
        close([one(x) for x in XS[:2]], want[:2])
        close(other(XS[0]), want[0])
        assert one.time(XS[0]).median > 0
        with pytest.raises(acl.ValidationError):
            one(XS[0][:1])
        close([one(x) for x in XS[2:]], want[2:])
        other.reset()
        close([other(x) for x in XS], want)


def test_the_reference_starts_afresh(model, want):
    assert (list(model.inputs), list(model.outputs)) == (["x"], ["y"])
    close([acl.reference(model, XS[0]) for _ in range(2)], [want[0]] * 2)


def test_pairs_start_as_zeros(path):
    module = acl.build(acl.load_model(path, state={f"{name}2": name for name in NAMES}))
    close([module(x) for x in XS], by_hand(path, {}))


def test_a_quantized_pair_starts_at_its_zero_point(path):
    imported = read_model(path)
    same = imported._replace(quantization={"h": (0.5, 3), "h2": (0.5, 3)})
    assert (with_state(same, {"h2": "h"}).state["h"].initial == 3).all()
    with pytest.raises(acl.ValidationError, match="differ in scale"):
        with_state(imported._replace(quantization={"h": (0.5, 3), "h2": (1, 3)}), {"h2": "h"})


COUNTER = """
<ir_version: 8, opset_import: ["": 17]>
net (float[64, 64] x, float[64, 64] total, float[3] odd)
 => (float[64, 64] y, float[64, 64] total2) {
    total2 = Add(total, x)
    y = Add(total2, total2)
}"""


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"total3": "total"}, "unknown output 'total3'; did you mean 'total2'"),
        ({"total2": "totl"}, "unknown input 'totl'"),
        ({"total2": "odd"}, r"'total2' is f32\[64, 64\], so it cannot become 'odd'"),
        ({"total2": "total", "y": "total"}, "one input several outputs"),
        ({"total2": "total", "y": "x"}, "every output is state"),
        (["total2"], "state must map"),
        ({"total2": ["total"]}, "state must map"),
    ],
)
def test_bad_pairs_are_refused(tmp_path, state, message):
    with pytest.raises(acl.ValidationError, match=message):
        acl.load_model(written(tmp_path, COUNTER), state=state)


def test_calls_take_turns(tmp_path):
    module = acl.build(acl.load_model(written(tmp_path, COUNTER), state={"total2": "total"}))
    x, odd = np.ones((64, 64), "f4"), np.ones(3, "f4")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: np.unique(module(x, odd)).tolist(), range(2000)))
    assert sorted(results) == [[2 * n] for n in range(1, 2001)]


def copied(module):
    nodes = {step.node for step in module._code.plan.run}
    return {node.removesuffix("/update") for node in nodes if node.endswith("/update")}


def test_only_state_that_is_still_needed_is_copied(model):
    assert copied(acl.build(model, threads=2)) == {"sum", "a"}


CACHE = """
<ir_version: 8, opset_import: ["": 17]>
net (float[1, 16] row, int64[{places}] at, float[32, 16] cache)
 => (float[1, 16] y, float[32, 16] cache2) {{
    cache2 = {scatter}(cache, at, row)
    y = ReduceSum(cache2, axes)
}}"""


@pytest.mark.parametrize("target", ["host", "opencl"])
@pytest.mark.parametrize(("scatter", "width"), [("ScatterND", 1), ("ScatterElements", 16)])
def test_a_scatter_into_the_old_value_copies_nothing(tmp_path, target, scatter, width):
    text = CACHE.format(scatter=scatter, places=f"1, {width}")
    model = acl.load_model(written(tmp_path, text, axes=np.array([0])), state={"cache2": "cache"})
    module, row = acl.build(model, target), np.ones((1, 16), "f4")
    sums = [np.unique(module(row, np.full((1, width), at))).tolist() for at in (0, 1, 1, 31)]
    assert sums == [[1], [2], [2], [3]]
    assert module.scratch_size < 32 * 16 * 4


def test_state_is_not_overwritten_before_a_step_that_reads_it_or_may_fail():
    old, new, row = Memory("state", "old"), Memory("scratch", "new"), Memory("input", "row")
    write = Call("writes", (row, new), 1, "")
    for other in (Call("reads", (old,), 1, ""), Call("fails", (row,), 1, "", may_fail=True)):
        assert in_place([other, write], old, new) == [other, Call("writes", (row, old), 1, "")]
        assert in_place([write, other], old, new) is None


def test_the_check_sees_a_model_that_forgets(model, monkeypatch, tmp_path):
    def verdicts():
        module, inputs = acl.build(model, threads=2), {"x": XS[0]}
        with acl.connect() as device:
            runs = list(run_layers(module, device, inputs))
            first = first_mismatch(runs, {"y": device.load(module)(XS[0])})
            return first, later_mismatch(module, device, runs, inputs)

    assert verdicts() == (None, None)
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path))
    monkeypatch.setattr(assemble, "in_place", lambda calls, old, new: calls)
    assert verdicts() == (None, "call 2: y differs from what the layers give one at a time")


STEPS = """\
#include <stdio.h>
#include <string.h>
#include "net.h"
#define ALIGNED __attribute__((aligned(NET_ALIGNMENT)))
static char packed[NET_PACKED_SIZE + 1] ALIGNED, scratch[NET_SCRATCH_SIZE + 1] ALIGNED;
static char state[NET_STATE_SIZE + 1] ALIGNED;
static float x[4][10], y[10][10];
int main(void) {
  memset(state, 0xFF, sizeof state), memset(scratch, 0xFF, sizeof scratch);
  if (!fread(x, sizeof x, 1, stdin) || PREPARE) return 1;
  for (int i = 0; i < 8; i++) {
    if (i % 4 == 0 && net_reset(state)) return 1;
    if (net_step(x[i % 4], y[i], packed, scratch, NULL, state)) return 1;
    if (net_run(x[0], y[8 + i % 2], packed, scratch, NULL)) return 1;
  }
  if (state[NET_STATE_SIZE] != (char)0xFF || scratch[NET_SCRATCH_SIZE] != (char)0xFF) return 1;
  return !fwrite(y, sizeof y, 1, stdout);
}
"""


@pytest.mark.parametrize(("target", "embed"), [("host", False), ("cortex-a53", True)])
def test_the_c_library_steps_and_its_run_starts_afresh(model, want, tmp_path, target, embed):
    module = acl.build(model, target, threads=2)
    module.export(tmp_path, "net", embed)
    prepare = f"-DPREPARE={0 if embed else 'net_prepare(packed)'}"
    program = link(tmp_path, module.target.arch, STEPS, prepare, "-lnet", "-lm")
    ys = np.frombuffer(execute(program, module.target, XS.tobytes()), "f4").reshape(10, 2, 5)
    close(ys, [*want, *want, want[0], want[0]])


@pytest.mark.parametrize("target", ["host", "opencl"])
def test_an_export_holds_the_initial_state_and_not_the_current(model, want, tmp_path, target):
    module = acl.build(model, target, threads=2)
    module(XS[0])
    loaded = acl.load(module.export(tmp_path, "net"))
    close([loaded(x) for x in XS], want)
    assert json.loads((tmp_path / "net.export.json").read_text())["format"] == 2
