"""A residual sum as a layer of its own, for the peers that cannot end a convolution in one."""

import dataclasses
from collections.abc import Iterator

from tvm_acl.core.graph import Node
from tvm_acl.ops.arithmetic.epilogue import Epilogue, Step
from tvm_acl.ops.elementwise.add import Add
from tvm_acl.ops.sliding.gemm_convolution import GEMMConvolution


def unfused(node: Node) -> Iterator[Node]:
    op = node.op
    if isinstance(op, GEMMConvolution) and len(op.epilogue.operands) == 1:
        ((name, residual),) = op.epilogue.operands.items()
        first, *rest = op.epilogue.steps
        if first == Step("add", (name,)) and all(x.function == "clamp" for x in rest):
            sums, inputs = f"{node.output}/sums", dict(node.inputs)
            terms = {"a": sums, "b": inputs.pop(name)}
            yield Node(node.name, dataclasses.replace(op, activation=None), inputs, {"dst": sums})
            add = Add(op.dst, residual, activation=Epilogue(rest))
            yield Node(f"{node.name}/add", add, terms, node.outputs)
            return
    yield node
