from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.classic.weights_reshape import WeightsReshape


def reference(op: "WeightsReshape", src: np.ndarray, bias: np.ndarray | None = None) -> np.ndarray:
    filters = src.reshape(-1, np.prod(src.shape[-3:]))
    if bias is not None:
        filters = np.hstack([filters, bias.reshape(-1, 1)])
    return filters.reshape(-1, src.shape[-4] // op.groups, filters.shape[1]).swapaxes(1, 2)
