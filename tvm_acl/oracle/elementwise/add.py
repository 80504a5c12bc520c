from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.elementwise import pointwise
from tvm_acl.oracle.numerics import Tolerance, activate, centred, wide
from tvm_acl.oracle.sliding.taps import near_tie, steps_of, stored

if TYPE_CHECKING:
    from tvm_acl.ops.elementwise.add import Add


def reference(op: "Add", a: np.ndarray, b: np.ndarray, **operands: np.ndarray) -> np.ndarray:
    if not op.epilogue.only_clamps:
        return pointwise.reference(op, a=a, b=b, **operands)
    if op.dst.dtype.is_float:
        return activate(wide(a) + wide(b), op.activation)
    return stored(_steps(op, a, b), op.dst, op.activation)


def tolerance(
    op: "Add", want: np.ndarray, a: np.ndarray, b: np.ndarray, **operands: np.ndarray
) -> Tolerance:
    if not op.epilogue.only_clamps:
        return pointwise.tolerance(op, want, a=a, b=b, **operands)
    return 0 if op.dst.dtype.is_float else near_tie(_steps(op, a, b), pointwise.FIXED_POINT_ERROR)


def _steps(op: "Add", a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(
        np.add(*(steps_of(centred(x, info), info, op.dst) for x, info in ((a, op.a), (b, op.b))))
    )
