from typing import TYPE_CHECKING

import numpy as np

from tvm_acl.oracle.numerics import finish_layer, wide

if TYPE_CHECKING:
    from tvm_acl.ops.classic.output_stage import OutputStage


def reference(op: "OutputStage", src: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    return finish_layer(op, wide(src), bias)
