"""Keeping every device busy with candidates, and telling their faults from the devices'."""

import functools
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tvm_acl.compiler.records import Knobs
from tvm_acl.core.errors import DeviceError
from tvm_acl.tuning.measure.isolation import Child, first_done
from tvm_acl.tuning.measure.meter import DroppedLink, LostDevice, Meter
from tvm_acl.tuning.measure.readings import Effort, Reading
from tvm_acl.tuning.search.task import Task

Candidate = TypeVar("Candidate", bound=Knobs | None)
"""None is the defaults."""
Answers = Generator[tuple[Candidate, Reading | Exception], None, None]

_ATTEMPTS = 3
"""For one candidate, when its device is lost. A tracker lends another each time."""


@dataclass(frozen=True)
class _Errand(Generic[Candidate]):
    knobs: Candidate
    losses: tuple[LostDevice, ...] = ()


def read_each(
    meter: Meter, task: Task, candidates: Iterable[Candidate], effort: Effort, timeout: float
) -> Answers[Candidate]:
    """As they finish. A candidate is drawn only when a device is free, and after the last yield."""
    fresh = (_Errand(knobs) for knobs in candidates)
    again: list[_Errand[Candidate]] = []
    running: dict[Child[Reading], _Errand[Candidate]] = {}
    try:
        while True:
            for _ in range(meter.capacity() - len(running)):
                errand = again.pop() if again else next(fresh, None)
                if errand is None:
                    break
                task.prepare()
                work = functools.partial(meter.read, task, errand.knobs, effort)
                running[Child(work, timeout)] = errand
            if not running:
                return
            child = first_done(running)
            errand, answer = running.pop(child), child.answer
            if isinstance(answer, OSError):  # such as a full disk
                raise answer
            if not isinstance(answer, LostDevice):
                yield errand.knobs, answer
            elif len(losses := (*errand.losses, answer)) < _ATTEMPTS:
                again.append(_Errand(errand.knobs, losses))
            elif all(isinstance(loss, DroppedLink) for loss in losses):
                yield errand.knobs, DeviceError(str(answer))
            else:
                raise DeviceError(str(answer))
    finally:
        for child in running:
            child.close()
