"""Each runtime, on one thread, ready to run a model of one input and one output."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime as ort
import tvm
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import DTypeLike
from tvm import relax

from tvm_acl.compiler.module import Module
from tvm_acl.core.target import Target
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.models.load import read_model


class Runner(NamedTuple):
    """Only `run` is timed. It reads `src` and fills `dst`, which are the runtime's own memory."""

    run: Callable[[], object]
    src: Callable[[], np.ndarray]
    dst: Callable[[], np.ndarray]

    def __call__(self, array: np.ndarray, result: TensorInfo) -> np.ndarray:
        self.src()[...] = _recoded(array, self.src().dtype)
        self.run()
        return _recoded(self.dst().copy(), result.dtype.numpy).reshape(result.shape)


def ours(module: Module) -> Runner:
    src, dst = (info.allocate() for info in (*module.inputs.values(), *module.outputs.values()))
    return Runner(functools.partial(module, src, out=dst), lambda: src, lambda: dst)


def litert(model: bytes) -> Runner:
    """With XNNPACK, as by default."""
    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    ends = (*interpreter.get_input_details(), *interpreter.get_output_details())
    return Runner(interpreter.invoke, *(interpreter.tensor(x["index"]) for x in ends))


def onnxruntime(model: bytes, src: np.ndarray) -> Runner:
    """`src` is an array like the input."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    session = ort.InferenceSession(model, options, ["CPUExecutionProvider"])
    (source,), (result,), binding = (
        session.get_inputs(),
        session.get_outputs(),
        session.io_binding(),
    )
    src = src.view(np.uint8) if source.type == "tensor(uint8)" else src
    (dst,) = session.run(None, {source.name: src})
    binding.bind_ortvalue_input(source.name, ort.OrtValue.ortvalue_from_numpy(src))
    binding.bind_ortvalue_output(result.name, ort.OrtValue.ortvalue_from_numpy(dst))
    return Runner(functools.partial(session.run_with_iobinding, binding), lambda: src, lambda: dst)


def stock_tvm(path: Path, src: np.ndarray) -> Runner:
    """`tvm.compile` for this machine's core, with its default pipeline."""
    built = tvm.compile(read_model(path).module, Target.parse("host").to_tvm())
    machine = relax.VirtualMachine(built, tvm.cpu())
    tensor = tvm.runtime.tensor(src)

    def run() -> None:
        machine.set_input("main", tensor.copyfrom(src))
        machine.invoke_stateful("main")

    return Runner(run, lambda: src, lambda: machine.get_outputs("main")[0].numpy())


def _recoded(array: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """Signed bytes as unsigned ones with a zero point 128 higher, or back."""
    return array if array.dtype == dtype else (array.view(np.uint8) ^ 0x80).view(dtype)
