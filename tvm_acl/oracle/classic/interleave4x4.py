from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.classic.interleave4x4 import Interleave4x4


def reference(op: "Interleave4x4", src: np.ndarray) -> np.ndarray:
    matrices = src.reshape(-1, *(1, *src.shape)[-2:])
    padded = np.pad(matrices, ((0, 0), (0, -matrices.shape[1] % 4), (0, 0)))
    return padded.reshape(len(padded), -1, 4, src.shape[-1]).swapaxes(2, 3)
