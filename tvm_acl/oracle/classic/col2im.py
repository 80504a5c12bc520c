from typing import Any

import numpy as np


def reference(op: Any, src: np.ndarray) -> np.ndarray:
    return np.atleast_2d(src).swapaxes(-1, -2)
