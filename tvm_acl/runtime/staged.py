"""Running on a device with memory of its own: arrays are copied there and back."""

import threading
from abc import abstractmethod
from typing import Any

import numpy as np
import tvm

from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.runtime.executable import Executable, Program, check_status
from tvm_acl.runtime.tensor import DeviceTensor, Memory
from tvm_acl.runtime.timing import Timing


class StagedExecutable(Executable):
    def __init__(self, program: Program, memory: Memory) -> None:
        super().__init__(program)
        self._memory = memory
        self._staging: dict[tuple[str, str], DeviceTensor] = {}
        self._lock = threading.RLock()

    @abstractmethod
    def _invoke(self, addresses: list[Any]) -> object:
        """Run on the inputs and the outputs at `addresses`."""

    @abstractmethod
    def _measure(self, addresses: list[Any], repeat: int, batch_ms: int) -> Timing: ...

    def _constants(self) -> dict[str, DeviceTensor]:
        """Copies on the device."""
        infos = self._program.graph.inputs
        return {
            name: DeviceTensor(
                infos.get(name) or TensorInfo(array.shape, array.dtype), self._memory
            ).copy_from(array)
            for name, array in self._program.constants.items()
        }

    def _run(self, inputs: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        with self._lock:
            outputs = {
                x: self._place("output", x, i, given.get(x)) for x, i in self._outputs.items()
            }
            self._invoke(self._addresses(inputs, outputs))
            results = {}
            for name, tensor in outputs.items():
                wanted = given.get(name)
                if isinstance(wanted, np.ndarray):
                    wanted[...] = tensor.numpy()
                elif wanted is not None and wanted is not tensor:
                    wanted.copy_from(tensor.numpy())
                results[name] = tensor.numpy() if wanted is None else wanted
            return results

    def _time(self, inputs: dict[str, Any], repeat: int, batch_ms: int) -> Timing:
        with self._lock:
            outputs = {x: self._place("output", x, info, None) for x, info in self._outputs.items()}
            return self._measure(self._addresses(inputs, outputs), repeat, batch_ms)

    def _addresses(self, inputs: dict[str, Any], outputs: dict[str, DeviceTensor]) -> list[Any]:
        tensors = []
        for name, info in self._inputs.items():
            tensor = self._place("input", name, info, inputs[name])
            tensors.append(tensor if tensor is inputs[name] else tensor.copy_from(inputs[name]))
        return [tensor._elements for tensor in (*tensors, *outputs.values())]

    def _place(self, role: str, name: str, info: TensorInfo, value: Any) -> DeviceTensor:
        """The caller's tensor if the code can use it as it is, else one that is kept for copies."""
        if isinstance(value, DeviceTensor) and value.info.padding == info.padding:
            value._on(self._memory)
            return value
        if (role, name) not in self._staging:
            self._staging[role, name] = DeviceTensor(info, self._memory)
        return self._staging[role, name]


class RemoteExecutable(StagedExecutable):
    """On a CPU across RPC."""

    def __init__(self, program: Program, module: tvm.runtime.Module, memory: Memory) -> None:
        super().__init__(program, memory)
        self._module = module
        constants = self._constants().values()
        with memory.watch():
            self._function = module["run"]
            self._packed = memory.allocate(program.packed_size)
            self._scratch = memory.allocate(program.scratch_size)
            status = module["prepare"](*(x._elements for x in constants), self._packed)
        check_status(status)

    def _invoke(self, addresses: list[Any]) -> None:
        with self._memory.watch():
            status = self._function(*addresses, self._packed, self._scratch)
        check_status(status)

    def _measure(self, addresses: list[Any], repeat: int, batch_ms: int) -> Timing:
        memory = self._memory
        if memory.emulated:
            repeat, batch_ms = 1, 0
        with memory.watch():
            timer = self._module.time_evaluator("run", memory.device, 1, repeat, batch_ms)
            samples = timer(*addresses, self._packed, self._scratch).results
        return Timing(tuple(samples), memory.emulated)
