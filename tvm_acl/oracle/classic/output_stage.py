from typing import Any

import numpy as np

from tvm_acl.oracle.numerics import finish_layer, wide


def reference(op: Any, src: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    return finish_layer(op, wide(src), bias)
