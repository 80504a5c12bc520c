from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.elementwise import epilogue
from tvm_acl.oracle.elementwise.epilogue import Estimate
from tvm_acl.oracle.numerics import Tolerance

if TYPE_CHECKING:
    from tvm_acl.ops.elementwise.pointwise import Pointwise

FIXED_POINT_ERROR = 1 / 6
"""Of a sum in integers: in steps, before the last rounding."""


def reference(op: "Pointwise", **inputs: np.ndarray) -> np.ndarray:
    return _estimate(op, inputs).value


def tolerance(op: "Pointwise", want: np.ndarray, **inputs: np.ndarray) -> Tolerance:
    return _estimate(op, inputs).error


def _estimate(op: "Pointwise", inputs: dict[str, np.ndarray]) -> Estimate:
    start = Estimate.of(inputs[next(iter(op.inputs))], op.first)
    value, error = epilogue.run(op.program, start, inputs, op.channel_axis)
    if op.sums_in_integers:
        error = FIXED_POINT_ERROR * op.dst.scales[0]
    return epilogue.stored(Estimate(value, error), op.dst)
