from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.movement.gather import Gather


def reference(op: "Gather", src: np.ndarray, indices: np.ndarray) -> np.ndarray:
    # NumPy's own mode="wrap" takes a step for each time that an index goes round.
    return np.asarray(src.take(indices.astype(np.int64) % src.shape[op.axis], op.axis))


def sample(op: "Gather", generator: np.random.Generator) -> dict[str, np.ndarray]:
    """Indices that every runtime accepts."""
    size, dtype = op.src.shape[op.axis], op.indices.dtype.numpy
    return {"indices": generator.integers(0, size, op.indices.shape, dtype)}
