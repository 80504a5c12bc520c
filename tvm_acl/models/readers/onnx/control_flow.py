"""Control flow."""

import onnx
from tvm.relax import op as R

from tvm_acl.core.errors import require
from tvm_acl.models.readers.common import movement
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.onnx.node import Node, reads
from tvm_acl.models.readers.values import Value, is_constant, shape_of


@reads("If", limits="Unless the condition is constant, both branches run, and must agree in shape.")
def if_(
    emit: Emitter,
    condition: Value,
    *,
    node: Node,
    then_branch: onnx.GraphProto,
    else_branch: onnx.GraphProto,
) -> list[Value]:
    condition = movement.reshape(emit, condition, ())
    if is_constant(condition):
        return node.run(then_branch if condition else else_branch)
    pairs = list(zip(node.run(then_branch), node.run(else_branch), strict=True))
    for a, b in pairs:
        are_tensors = not any(x is None or isinstance(x, tuple) for x in (a, b))
        require(
            are_tensors and shape_of(a) == shape_of(b),
            "its condition must be constant, or its branches give tensors of the same shapes",
        )
    return [emit(R.where, condition, a, b) for a, b in pairs]
