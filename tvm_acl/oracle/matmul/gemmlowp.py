from typing import Any

import numpy as np

from tvm_acl.oracle.numerics import centred, finish_layer


def reference(op: Any, a: np.ndarray, b: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    return finish_layer(op, centred(np.atleast_2d(a), op.a) @ centred(np.atleast_2d(b), op.b), bias)
