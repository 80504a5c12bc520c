"""An operator in a few words."""

from typing import Any


def summary(op: Any) -> str:
    """Such as "3x3 stride 2, [1, 96, 96, 3] -> qasymm8_signed[1, 48, 48, 8]"."""
    words = [getattr(op, "label", None) or getattr(op, "kind", None)]
    if sliding := getattr(op, "sliding", None):
        words.append("{}x{}".format(*sliding.kernel))
        if sliding.stride != (1, 1):
            words.append("stride " + "x".join(map(str, dict.fromkeys(sliding.stride))))
    source = next((list(info.shape) for info in op.inputs.values()), [])
    parts = " ".join(filter(None, words)), f"{source} -> {op.dst.dtype}{list(op.dst.shape)}"
    return ", ".join(filter(None, parts))
