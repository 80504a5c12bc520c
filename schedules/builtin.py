"""Finding the built-in schedules.

`cpu/NAME.py` and `opencl/NAME.py` hold those of the operator called NAME: `DEFAULT`, and `ACL` if
that is another. On OpenCL, an operator without a file takes `generic`.
"""

import importlib
import importlib.util
from typing import Any

from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.schedules.schedule import Schedule


def builtin(op: Any, target: Target, acl: bool = False) -> Schedule:
    schedules = _schedules(op, target)
    require(schedules, f"{op.name} has no schedule for {target}")
    return schedules[-1 if acl else 0]


def is_builtin(schedule: Schedule, op: Any, target: Target) -> bool:
    return any(schedule is each for each in _schedules(op, target))


def folder_of(target: Target) -> str:
    return f"{__package__}.{'opencl' if target.opencl else 'cpu'}"


def _schedules(op: Any, target: Target) -> tuple[Schedule, ...]:
    folder = folder_of(target)
    home = type(op).__module__.replace("tvm_acl.ops", folder)
    if not home.startswith(folder) or not importlib.util.find_spec(home):
        if not target.opencl:
            return ()
        home = f"{folder}.graph.generic"
    module = importlib.import_module(home)
    return module.DEFAULT, getattr(module, "ACL", module.DEFAULT)
