from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.elementwise import epilogue
from tvm_acl.oracle.elementwise.epilogue import Estimate
from tvm_acl.oracle.numerics import Tolerance

if TYPE_CHECKING:
    from tvm_acl.ops.elementwise.pointwise import Pointwise


def reference(op: "Pointwise", **inputs: np.ndarray) -> np.ndarray:
    return _estimate(op, inputs).value


def tolerance(op: "Pointwise", want: np.ndarray, **inputs: np.ndarray) -> Tolerance:
    return _estimate(op, inputs).error


def _estimate(op: "Pointwise", inputs: dict[str, np.ndarray]) -> Estimate:
    start = Estimate.of(inputs[next(iter(op.inputs))], op.first)
    return epilogue.stored(epilogue.run(op.program, start, inputs, op.channel_axis), op.dst)
