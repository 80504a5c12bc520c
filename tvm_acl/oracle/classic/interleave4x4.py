from typing import Any

import numpy as np


def reference(op: Any, src: np.ndarray) -> np.ndarray:
    matrices = src.reshape(-1, *(1, *src.shape)[-2:])
    padded = np.pad(matrices, ((0, 0), (0, -matrices.shape[1] % 4), (0, 0)))
    return padded.reshape(len(padded), -1, 4, src.shape[-1]).swapaxes(2, 3)
