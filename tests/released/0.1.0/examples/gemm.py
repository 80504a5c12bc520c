"""Define a GEMM, build it for a Cortex-A76, run it on a device, and export it.

Usage: python examples/gemm.py [DEVICE], where DEVICE is qemu or, say, ssh://pi@board.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import tvm_acl as acl


def main(device_name="qemu"):
    gemm = acl.GEMM(
        a=acl.TensorInfo((49, 160), "f32"),
        b=acl.TensorInfo((160, 96), "f32"),
        c=acl.TensorInfo((96,), "f32"),  # a bias; dst is inferred
        activation="relu",
    )
    random = np.random.default_rng(0)
    x, weights, bias = (random.standard_normal(t.shape, np.float32) for t in gemm.inputs.values())

    module = acl.build(gemm, "cortex-a76", constants={"b": weights, "c": bias})  # packed once
    with acl.connect(device_name) as device:
        run = device.load(module)
        y = run(a=x)
        print("time:", run.time(a=x))
    np.testing.assert_allclose(y, acl.reference(gemm, a=x, b=weights, c=bias), atol=1e-4)

    with tempfile.TemporaryDirectory() as folder:
        module.export(folder)
        print("exported:", *sorted(path.name for path in Path(folder).iterdir()))
        print("read back:", acl.load(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
