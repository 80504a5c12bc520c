"""An operator in a few words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tvm_acl.core.graph import Operation


def summary(op: "Operation") -> str:
    """Such as "3x3 stride 2, [1, 96, 96, 3] -> qasymm8_signed[1, 48, 48, 8]"."""
    from tvm_acl.ops.graph.fallback import Fallback
    from tvm_acl.ops.sliding.convolution import Convolution
    from tvm_acl.ops.sliding.pooling import Pooling

    words = [op.label] if isinstance(op, Fallback) else []
    if isinstance(op, Pooling):
        words.append(op.kind)
    if isinstance(op, Convolution | Pooling):
        words.append("{}x{}".format(*op.sliding.kernel))
        if op.sliding.stride != (1, 1):
            words.append("stride " + "x".join(map(str, dict.fromkeys(op.sliding.stride))))
    source = next((list(info.shape) for info in op.inputs.values()), [])
    parts = " ".join(words), f"{source} -> {op.dst.dtype}{list(op.dst.shape)}"
    return ", ".join(filter(None, parts))
