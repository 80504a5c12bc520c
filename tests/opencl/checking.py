"""Running an OpenCL module so that stray writes show."""

import re

import numpy as np

import tvm_acl as acl
from tvm_acl.core.tensor_info import view_in
from tvm_acl.oracle.compare import mismatch
from tvm_acl.oracle.data import random_inputs
from tvm_acl.runtime.tensor import DeviceTensor

POISON = 0xFF
MALI, DISCRETE = "opencl@mali", "opencl@discrete"
SETTINGS = [(MALI, "auto"), (DISCRETE, "auto"), (DISCRETE, "acl")]


def check(op, target="opencl", arrays=None, constants=(), device=None, **options):
    """Build, run with all padding poisoned, and hold the result against the reference."""
    arrays = random_inputs(op) if arrays is None else arrays
    arrays = {name: arrays[name] for name in op.graph().inputs}
    module = acl.build(op, target, constants={x: arrays[x] for x in constants}, **options)
    # Where TVM cannot tell what one work-item needs, each computes it all: right, but slowly.
    private = re.findall(r"^ +\S+ \w+\[(\d+)\] __attribute__", module.source(), re.MULTILINE)
    assert max(map(int, private), default=0) <= 256, module.knobs

    run = module if device is None else device.load(module)
    inputs = {name: _poisoned(info).copy_from(arrays[name]) for name, info in module.inputs.items()}
    (info,) = module.outputs.values()
    out = run(**inputs, out=_poisoned(info))
    rest = out._read_allocation()
    view_in(info, rest).view(f"u{info.dtype.size}")[...] = 256**info.dtype.size - 1
    assert (rest == POISON).all(), "the padding of dst was written to"
    got = out.numpy()
    assert mismatch(op, got, arrays) is None, (mismatch(op, got, arrays), module.knobs)
    return got


def _poisoned(info):
    tensor = DeviceTensor(info)
    tensor._write_allocation(np.full(info.total_size, POISON, np.uint8))
    return tensor
