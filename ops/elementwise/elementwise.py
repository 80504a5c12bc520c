"""Elementwise: arithmetic between two tensors, which broadcast as in NumPy."""

from dataclasses import dataclass
from functools import cached_property

from tvm_acl.core import parse
from tvm_acl.core.parse import Given
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.ops.arithmetic.epilogue import Epilogue
from tvm_acl.ops.elementwise.pointwise import Pointwise
from tvm_acl.ops.operator import INFERRED

KINDS: dict[str, list[tuple[str, ...]]] = {
    **{x: [(x, "b")] for x in ("add", "subtract", "multiply", "divide", "maximum", "minimum")},
    "prelu": [("prelu", "b")],
    "squared_difference": [("subtract", "b"), ("square",)],
}


@dataclass(frozen=True)
class Elementwise(Pointwise):
    """`activation(kind(a, b))`, in real units. Each tensor may have a type of its own."""

    name = "elementwise"
    _operands = ("a", "b")

    a: TensorInfo
    b: TensorInfo
    dst: TensorInfo = INFERRED
    kind: str = "add"
    activation: Given = None

    @cached_property
    def program(self) -> Epilogue:
        return Epilogue(KINDS[self.kind], b=self.b).then(self.epilogue)

    def _configure(self) -> None:
        self._set(kind=parse.choice("kind", self.kind, KINDS))
        self._infer_broadcast()
