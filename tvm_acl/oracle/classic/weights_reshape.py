from typing import Any

import numpy as np


def reference(op: Any, src: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    filters = src.reshape(-1, np.prod(src.shape[-3:]))
    if bias is not None:
        filters = np.hstack([filters, bias.reshape(-1, 1)])
    return filters.reshape(-1, src.shape[-4] // op.groups, filters.shape[1]).swapaxes(1, 2)
