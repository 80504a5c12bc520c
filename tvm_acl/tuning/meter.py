"""Finding what a candidate costs: in time on a device, or in modelled cycles."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tvm_acl.compiler.module import Module
from tvm_acl.core.errors import DeviceError
from tvm_acl.core.target import Target
from tvm_acl.devices.address import Address, count_devices, open_link, parse_address
from tvm_acl.devices.device import _check_runs, send
from tvm_acl.devices.link import Link
from tvm_acl.oracle.data import random_array
from tvm_acl.runtime.executable import Executable
from tvm_acl.runtime.tensor import DeviceTensor, Memory
from tvm_acl.tuning.cycles import core_for, model_module
from tvm_acl.tuning.isolation import Watch
from tvm_acl.tuning.readings import Effort, Reading
from tvm_acl.tuning.space import Knobs
from tvm_acl.tuning.task import Task

Loader = Callable[[Module], Executable]

_BATCHES, _BATCH_MS = 2, 2
"""In one turn. Short batches have a chance to slip between a busy machine's other work."""
_MOST_EMULATORS = 4
"""Each holds a whole trace in memory."""


class LostDevice(DeviceError):
    """A fault that says nothing of the candidate."""


class DroppedLink(LostDevice):
    """The device went as it ran the candidate, which is to blame if that always happens."""


@dataclass(frozen=True)
class Meter:
    kind: str
    """Measured or modelled."""
    address: Address | None
    """Where candidates run. With the model, an emulated device only checks their results."""

    @classmethod
    def choose(cls, target: Target, device: str | None) -> "Meter":
        address = parse_address(device or ("local" if target.runs_here else "qemu"))
        if address == Address("qemu"):
            core_for(target).require_model()
            return cls("modelled", None)
        own, emulated = Target.parse("host"), False
        if address.kind != "local":
            with open_link(address) as link:
                own, emulated = link.machine.target, link.emulated
        _check_runs(target, own, str(address))
        if emulated:
            warnings.warn(f"{address} is emulated, so costs are modelled cycles", stacklevel=1)
            core_for(target).require_model()
        elif not target.opencl and target.cpu not in (own.cpu, Target.parse(target.arch).cpu):
            warnings.warn(f"times for {target} are taken on another core, {own}", stacklevel=1)
        return cls("modelled" if emulated else "measured", address)

    def capacity(self) -> int:
        """How many candidates it can take at once."""
        if self.address is None:
            return min(len(os.sched_getaffinity(0)), _MOST_EMULATORS)
        return max(1, count_devices(self.address))

    def is_comparable(self, device: str | None) -> bool:
        """With a record's cost from `device`, which for a tracker names the board in brackets."""
        return self.kind == "modelled" or (device or "").partition(" (")[0] == str(self.address)

    def read(self, task: Task, knobs: Knobs | None, effort: Effort, watch: Watch) -> Reading:
        """Build, check and cost some knobs, or the defaults. For a child process: it may die."""
        watch.start("compiling")
        modules = [task.default] if knobs is None else [task.build(knobs), task.default]
        name = None
        if self.address:
            watch.start("connecting", limited=False)
            with self._connect(self.address, task.job.target, watch) as (name, load):
                if self.kind == "measured":
                    costs, *others = _time_in_turns(task, modules, load, effort, watch)
                    return Reading(costs, others[0] if others else (), name)
                watch.start("running")
                _check(task, load(modules[0]), watch)
        watch.start("being modelled")
        outputs, profile = model_module(modules[0], task.inputs)
        watch.start("being checked", limited=False)
        task.check(outputs)
        assert profile.cycles
        return Reading((profile.cycles,), device=name)

    @contextlib.contextmanager
    def _connect(
        self, address: Address, target: Target, watch: Watch
    ) -> Iterator[tuple[str, Loader]]:
        """Anew for each reading, so that no candidate inherits another's damage."""
        if address.kind == "local" and not target.opencl:  # OpenCL does not survive the fork
            yield "local", lambda module: module._local
            return
        try:
            link = open_link(address)
        except DeviceError as error:
            raise LostDevice(str(error)) from None
        with link:
            if link.emulated and self.kind == "measured":
                raise LostDevice(f"{link.name} is emulated, unlike others under its key")
            try:
                yield link.name, _loader(link, watch.seconds)
            except DeviceError as error:
                if "dropped the link" in str(error) or "ended the session" in str(error):
                    raise DroppedLink(str(error)) from None
                raise


def _loader(link: Link, seconds: float) -> Loader:
    with link.watch():
        memory = Memory(link.session.cpu(), lambda: link.watch(2 * seconds), link.emulated)
    return lambda module: send(module, link, memory)


def _time_in_turns(
    task: Task, modules: list[Module], load: Loader, effort: Effort, watch: Watch
) -> list[tuple[float, ...]]:
    """For each module, its seconds in each round. The first is checked at each load."""
    seconds: list[list[float]] = [[] for _ in modules]
    for _ in range(effort.loads):
        watch.start("loading")
        loaded = [load(module) for module in modules]
        inputs = {
            name: DeviceTensor(task.job.op.inputs[name]).copy_from(array)
            for name, array in task.inputs.items()
        }
        turns = list(zip(loaded, seconds, strict=True))
        for _ in range(effort.rounds):
            for executable, own in turns:
                watch.start("running")
                own.append(executable._time(inputs, _BATCHES, _BATCH_MS).best)
            turns.reverse()
        # Only now, as NumPy's threads would disturb the timing, and earlier calls may leave state.
        _check(task, loaded[0], watch)
    return [tuple(own) for own in seconds]


def _check(task: Task, executable: Executable, watch: Watch) -> None:
    """The output starts as noise, so that an element that is never written shows."""
    dst = task.job.op.dst
    out = DeviceTensor(dst).copy_from(random_array(dst, np.random.default_rng(1)))
    result = executable(**task.inputs, out=out).numpy()
    watch.start("being checked", limited=False)
    task.check(result)
