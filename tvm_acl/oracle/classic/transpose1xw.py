from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.classic.transpose1xw import Transpose1xW


def reference(op: "Transpose1xW", src: np.ndarray) -> np.ndarray:
    width = 16 // src.itemsize
    matrices = src.reshape(-1, *(1, *src.shape)[-2:])
    padded = np.pad(matrices, ((0, 0), (0, 0), (0, -src.shape[-1] % width)))
    return padded.reshape(*padded.shape[:2], -1, width).swapaxes(1, 2)
