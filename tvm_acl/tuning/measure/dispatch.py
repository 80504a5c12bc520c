"""Keeping every device busy with candidates, and telling their faults from the devices'."""

import functools
from collections.abc import Generator, Iterable
from typing import NamedTuple

from tvm_acl.core.errors import DeviceError
from tvm_acl.tuning.measure.isolation import Child, first_done
from tvm_acl.tuning.measure.meter import DroppedLink, LostDevice, Meter
from tvm_acl.tuning.measure.readings import Effort, Reading
from tvm_acl.tuning.search.space import Knobs
from tvm_acl.tuning.search.task import Task

_ATTEMPTS = 3
"""For one candidate, when its device is lost. A tracker lends another each time."""


class _Errand(NamedTuple):
    knobs: Knobs | None
    """None is the defaults."""
    losses: tuple[LostDevice, ...] = ()


def read_each(
    meter: Meter, task: Task, candidates: Iterable[Knobs | None], effort: Effort, timeout: float
) -> Generator[tuple[Knobs | None, Reading | Exception], None, None]:
    """As they finish. A candidate is drawn only when a device is free, and after the last yield."""
    fresh = (_Errand(knobs) for knobs in candidates)
    again: list[_Errand] = []
    running: dict[Child, _Errand] = {}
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
