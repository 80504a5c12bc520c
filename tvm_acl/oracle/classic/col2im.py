from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from tvm_acl.ops.classic.col2im import Col2Im


def reference(op: "Col2Im", src: np.ndarray) -> np.ndarray:
    return np.atleast_2d(src).swapaxes(-1, -2)
