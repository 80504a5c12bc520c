"""Real time on this machine."""

import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.case import OURS, Result, Unsupported, best
from benchmarks.models import convert, runtimes
from benchmarks.models.runtimes import Runner
from tvm_acl.compiler.module import Module
from tvm_acl.core.graph import Graph
from tvm_acl.oracle.data import random_inputs

STOCK, LITERT, ONNXRUNTIME = "stock TVM", "LiteRT", "ONNX Runtime"

ROUNDS, TURN_SECONDS, SECONDS_EACH = 300, 0.002, 2.0
_CHECKED_INPUTS = 8
_FLOAT_ERROR, _MEAN_STEPS = 1e-4, 3


def measure(path: Path, module: Module) -> dict[str, Result]:
    """Each peer is held against our module, which the caller has checked."""
    ours, (dst,) = runtimes.ours(module), module.outputs.values()
    inputs = [x for seed in range(_CHECKED_INPUTS) for x in random_inputs(module.op, seed).values()]
    wanted = [ours(x, dst) for x in inputs]

    tried: dict[str, list[Result]] = {OURS: [], STOCK: [], LITERT: [], ONNXRUNTIME: []}
    contenders = [(OURS, ours), (STOCK, runtimes.stock_tvm(path, inputs[0].copy()))]
    for name, ways in ((LITERT, _litert), (ONNXRUNTIME, _onnxruntime)):
        try:
            contenders += [(name, runner) for runner in ways(path, module.op.graph())]
        except Unsupported as error:
            tried[name].append(Result(reason=str(error)))
    for _, runner in contenders:
        runner(inputs[0], dst)
    costs = _seconds([runner for _, runner in contenders])
    for (name, runner), seconds in zip(contenders, costs, strict=True):
        count = 1 if seconds > SECONDS_EACH / _CHECKED_INPUTS else _CHECKED_INPUTS
        fault = _fault([runner(x, dst) for x in inputs[:count]], wanted[:count])
        tried[name].append(Result(reason=fault) if fault else Result(seconds))
    return {name: best(results) for name, results in tried.items()}


def _litert(path: Path, graph: Graph) -> Iterator[Runner]:
    native = path.suffix == ".tflite"
    yield runtimes.litert(path.read_bytes() if native else convert.as_tflite(graph))


def _onnxruntime(path: Path, graph: Graph) -> Iterator[Runner]:
    """Its speed, and on some CPUs its accuracy, depend on which 8-bit tensors are signed."""
    (src,) = graph.inputs.values()
    if path.suffix == ".onnx":
        yield runtimes.onnxruntime(path.read_bytes(), src.allocate())
        return
    for unsigned in [(False, False), (True, False), (True, True)][: 1 if src.dtype.is_float else 3]:
        yield runtimes.onnxruntime(convert.as_onnx(graph, *unsigned), src.allocate())


def _fault(results: Sequence[np.ndarray], wanted: Sequence[np.ndarray]) -> str | None:
    """A tie that an early 8-bit layer rounds the other way moves a few outputs by many steps."""
    errors = np.abs(np.array(results, np.float64) - wanted)
    if wanted[0].dtype.kind == "f":
        error = errors.max() / np.abs(wanted).max()
        return None if error <= _FLOAT_ERROR else f"wrong result: off by {error:.1e} of the largest"
    mean = errors.mean()
    return None if mean <= _MEAN_STEPS else f"wrong result: off by {mean:.1f} steps on average"


def _seconds(runners: Sequence[Runner]) -> list[float]:
    """Each one's best turn, in this thread's CPU time, which other processes disturb the least.

    They take turns, so that they all meet the same machine. One that has had its time sits out.
    """
    calls = [math.ceil(TURN_SECONDS / _turn(runner, 1)) for runner in runners]
    turns: list[list[float]] = [[] for _ in runners]
    for _ in range(ROUNDS):
        for runner, count, taken in zip(runners, calls, turns, strict=True):
            if sum(taken) * count < SECONDS_EACH:
                taken.append(_turn(runner, count))
    return [min(taken) for taken in turns]


def _turn(runner: Runner, calls: int) -> float:
    run = runner.run
    run()  # to refill the caches
    start = time.thread_time()
    for _ in range(calls):
        run()
    return (time.thread_time() - start) / calls
