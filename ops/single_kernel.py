"""Functions that ACL runs as one kernel."""

from typing import Any

from tvm_acl.core.window import Window
from tvm_acl.ops.operator import Operator, Stage


class SingleKernel(Operator):
    """The kernel visits each element of `dst`, and asks no tensor for padding."""

    def stages(self, target: Any = "host") -> tuple[Stage, ...]:
        tensors = self.inputs | {"dst": self.dst}
        return (Stage(self.name, Window.covering(self.dst), tensors, {x: x for x in tensors}),)
