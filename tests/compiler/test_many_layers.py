"""Equal layers are compiled once, and distinct ones in parallel."""

import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest

import tvm_acl as acl
from tests.compiler.export.programs import Use, run_in_c
from tvm_acl.compiler import batches
from tvm_acl.compiler.progress import reporting_to
from tvm_acl.oracle.data import random_inputs


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TVM_ACL_CACHE", str(tmp_path / "cache"))


def products(*sizes):
    """A chain of them, through these widths. Each has its own weights."""
    pairs = itertools.pairwise(sizes)
    return acl.Sequential(
        acl.GEMM(acl.TensorInfo((32, k), "f32"), acl.TensorInfo((k, n), "f32")) for k, n in pairs
    )


def assert_right(op, result, arrays):
    np.testing.assert_allclose(result, acl.reference(op, **arrays), rtol=1e-4, atol=1e-4)


@pytest.fixture
def schedulings(monkeypatch):
    seen, scheduled = [], acl.Schedule.scheduled
    monkeypatch.setattr(acl.Schedule, "scheduled", lambda *x: seen.append(x) or scheduled(*x))
    return seen


def symbols(module):
    plan = module._code.plan
    return {step.symbol for step in plan.prepare + plan.run}


@pytest.mark.parametrize("target", ["host", "opencl"])
def test_equal_layers_share_their_code_but_not_their_weights(schedulings, target):
    op = products(4, 4, 4, 4)
    arrays = random_inputs(op)
    constants = {name: array for name, array in arrays.items() if name != "a"}
    module = acl.build(op, target, constants=constants)
    assert len(schedulings) == 1
    assert {x.symbol for x in module._code.plan.run if x.node.startswith("0")} == {
        x.symbol for x in module._code.plan.run
    }
    assert_right(op, module(arrays["a"]), arrays)


def test_equal_layers_with_other_knobs_do_not(schedulings):
    acl.build(products(4, 4, 4), knobs=[{"unroll": 1}, {"unroll": 2}])
    assert len(schedulings) == 2


def test_a_users_schedule_runs_for_each_layer_in_the_callers_thread(monkeypatch):
    monkeypatch.setattr(batches, "BATCH", 1)
    op, threads = products(4, 4, 4, 4), []

    def apply(sch, *_):
        threads.append(threading.current_thread())
        if len(threads) == 2:
            sch.unroll(sch.get_loops("dst")[1])

    module = acl.build(op, schedule=[acl.Schedule("mine", apply)] * 3)
    assert threads == [threading.current_thread()] * 3
    first, second, third = (
        [step.symbol for step in module._code.plan.run if step.node == node.name]
        for node in op.graph().nodes
    )
    assert first == third != second
    arrays = random_inputs(op)
    assert_right(op, module(**arrays), arrays)


@pytest.mark.parametrize("target", ["host", "cortex-a53"])
def test_batches_make_one_c_library(tmp_path, monkeypatch, capfd, target):
    monkeypatch.setattr(batches, "BATCH", 2)
    op, told = products(32, 32, 32, 16), []
    arrays = random_inputs(op)
    constants = {name: array for name, array in arrays.items() if name != "a"}
    with reporting_to(lambda *x: told.append(x)):
        module = acl.build(op, target, constants=constants, threads=2)
    assert told[:3] == [("Scheduling", done, 3) for done in (1, 2, 3)]
    count = -(-len(symbols(module)) // 2)
    assert told[-1] == ("Compiling", count, count)
    assert capfd.readouterr() == ("", "")

    module.export(tmp_path, "net", embed=True)
    (result,) = run_in_c(
        tmp_path, module.target, [Use("net", module, arrays, embedded=True)], threads=2
    )
    assert_right(op, result, arrays)


SCRIPT = """
import threading
import tvm_acl as acl
from tvm_acl.compiler import batches

batches.BATCH = 1
a, b = acl.TensorInfo((2, 3), "f32"), acl.TensorInfo((3, 3), "f32")
print("started")
print(acl.build(acl.GEMM(a, b)))

def late():
    threading.main_thread().join()
    print(acl.build(acl.GEMM(b, b)))

threading.Thread(target=late).start()
"""


def test_a_script_needs_no_main_guard_and_a_thread_may_outlive_it(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert [line[:7] for line in done.stdout.splitlines()] == ["started", "<Module", "<Module"]
    assert done.stderr == ""
