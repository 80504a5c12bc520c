"""Finding the built-in schedules.

`cpu/NAME.py` and `opencl/NAME.py` hold those of the operator called NAME: `DEFAULT`, and `ACL` if
that is another.
"""

import importlib
import importlib.util
from typing import Any

from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.schedules.schedule import Schedule


def builtin(op: Any, target: Target, acl: bool = False) -> Schedule:
    folder = f"{__package__}.{'opencl' if target.opencl else 'cpu'}"
    home = f"{folder}.{op.name}"
    require(
        importlib.util.find_spec(folder) and importlib.util.find_spec(home),
        f"{op.name} has no schedule for {target}",
    )
    module = importlib.import_module(home)
    schedule: Schedule = getattr(module, "ACL", module.DEFAULT) if acl else module.DEFAULT
    return schedule
