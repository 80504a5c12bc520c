"""An operator inside a TE program of your own, compiled by TVM alone."""

import numpy as np
import tvm
from tvm import te

import tvm_acl as acl


def main():
    gemm = acl.GEMM(acl.TensorInfo((8, 32), "f32"), acl.TensorInfo((32, 10), "f32"), alpha=0.5)

    x = te.placeholder((8, 32), "float32", name="x")
    w = te.placeholder((32, 10), "float32", name="w")
    squared = te.compute(x.shape, lambda i, k: x[i, k] * x[i, k], name="squared")
    product = gemm.compute(a=squared, b=w)
    y = te.compute(product.shape, lambda i, j: te.tanh(product[i, j]), name="y")
    program = tvm.compile(te.create_prim_func([x, w, y]), target="llvm")

    random = np.random.default_rng(0)
    a, b = (random.standard_normal(t.shape, np.float32) for t in gemm.inputs.values())
    result = tvm.runtime.empty((8, 10), "float32")
    program(tvm.runtime.tensor(a), tvm.runtime.tensor(b), result)
    np.testing.assert_allclose(result.numpy(), np.tanh(0.5 * (a * a) @ b), atol=1e-5)
    print("correct:", result.numpy()[0, :3])


if __name__ == "__main__":
    main()
