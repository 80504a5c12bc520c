"""Each peer computes what the workload says."""

from pathlib import Path

import numpy as np
import pytest

import tvm_acl as acl
from benchmarks.arm.peers import measure_peers
from benchmarks.case import Case
from benchmarks.host import onnx_graph, onnx_session
from benchmarks.layer import Layer
from tests.benchmarks.variety import CASES
from tvm_acl.core.target import Target
from tvm_acl.ops.graph.workload_file import Workload, read_workloads
from tvm_acl.tuning.measure.cycles import core_for

WORKLOADS = Path(__file__).parents[2] / "benchmarks/workloads"
each_case = pytest.mark.parametrize(
    ("workload", "peers"), CASES, ids=[workload["name"] for workload, _ in CASES]
)


def case_of(workload):
    op = acl.from_dict(workload)
    return Case.of(Workload(workload["name"], op, frozenset(workload["constants"])))


# Between these lies unsigned by signed, which saturates without VNNI.
@pytest.mark.parametrize("variant", [0, -1], ids=["as-given", "unsigned"])
@each_case
def test_onnx_runtime(workload, peers, variant):
    case = case_of(workload)
    layer = onnx_graph.variants(Layer.of(case))[variant]
    run, out = onnx_session.bound(onnx_graph.model_of(layer), layer, threads=1)
    out[...] = 0
    run()
    assert case.fault(layer.restore(out), one_step=True) is None


@pytest.mark.sweep
@each_case
def test_acl_and_xnnpack(workload, peers):
    results = measure_peers(case_of(workload), core_for(Target.parse("cortex-a55")), reuse=False)
    assert {name for name, result in results.items() if result.cost} == peers, results


def test_a_peer_may_round_8_bits_otherwise_by_one_step_only():
    case = case_of(next(workload for workload, _ in CASES if workload["name"] == "u8"))
    right = acl.reference(case.op, **case.arrays)
    assert case.fault(right) is None
    assert case.fault(right + np.uint8(1))
    assert case.fault(right + np.uint8(1), one_step=True) is None
    assert case.fault(right + np.uint8(2), one_step=True)


@pytest.mark.parametrize("path", sorted(WORKLOADS.glob("*.json")), ids=lambda path: path.stem)
def test_the_workload_files_are_valid(path):
    names = [workload.name for workload in read_workloads(path)]
    assert len(set(names)) == len(names)
