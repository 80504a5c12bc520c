from typing import Any

import numpy as np

from tvm_acl.oracle.numerics import activate, centred, wide
from tvm_acl.oracle.sliding.taps import near_tie, steps_of, stored

_FIXED_POINT_ERROR = 1 / 6
"""In steps, before the last rounding."""


def reference(op: Any, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if op.dst.dtype.is_float:
        return activate(wide(a) + wide(b), op.activation)
    return stored(_steps(op, a, b), op.dst, op.activation)


def tolerance(op: Any, want: np.ndarray, a: np.ndarray, b: np.ndarray) -> Any:
    return 0 if op.dst.dtype.is_float else near_tie(_steps(op, a, b), _FIXED_POINT_ERROR)


def _steps(op: Any, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.add(*(steps_of(centred(x, info), info, op.dst) for x, info in ((a, op.a), (b, op.b))))
