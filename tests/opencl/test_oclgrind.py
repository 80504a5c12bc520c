"""Each family of kernels, on ragged shapes, under Oclgrind: no stray access, and no race."""

import dataclasses
import re

import pytest

import tvm_acl as acl
from tests.opencl.checking import DISCRETE, SETTINGS, check
from tvm_acl.core.tools import HOST_ARCH
from tvm_acl.devices import binaries
from tvm_acl.devices.channel import ProcessChannel
from tvm_acl.devices.device import remote_driver
from tvm_acl.devices.link import Link
from tvm_acl.oracle.data import random_inputs
from tvm_acl.runtime.opencl.executable import OpenCLExecutable
from tvm_acl.runtime.tensor import Memory


class Oclgrind:
    """Our RPC server, run under it. It exits with 0 whatever it finds: only its log counts."""

    def __init__(self, log):
        self.log, self.read = log, 0
        server = binaries.server_folder(HOST_ARCH) / binaries.SERVER
        options = ["--data-races", "--uniform-writes", "--check-api", "--log", str(log)]
        options += ["--max-errors", "1000000"]  # after which it would fall silent
        library = "TVM_ACL_OPENCL_LIBRARY=liboclgrind-rt.so"
        channel = ProcessChannel(["oclgrind", *options, "env", library, str(server)])
        self.link = Link("oclgrind", channel.await_server("oclgrind", 30), 30)
        driver = remote_driver(self.link, Memory(self.link.session.cpu(), self.link.watch))
        self.queue = driver.queue("oclgrind")

    def load(self, module, edit=lambda library: library):
        suffix, library = module._program.library
        program = dataclasses.replace(module._program, library=(suffix, edit(library)))
        return OpenCLExecutable(program, self.queue)

    def findings(self):
        """Since they were last asked for."""
        text = self.log.read_text()
        new, self.read = text[self.read :], len(text)
        return new


@pytest.fixture(scope="module")
def oclgrind(tmp_path_factory):
    started = Oclgrind(tmp_path_factory.mktemp("oclgrind") / "log")
    with started.link:
        yield started


def f32(*shape, **fields):
    return acl.TensorInfo(shape, "f32", **fields)


def u8(*shape, **fields):
    return acl.TensorInfo(shape, "qasymm8", scale=0.02, zero_point=121, **fields)


GEMM = acl.GEMM(f32(13, 37), f32(37, 21), f32(21))
SPACE = f32(1, 5, 6, 5, layout="NHWC")
BATCH = f32(4, 3, 4, 5, layout="NHWC")
OPERATORS = {
    "gemm": GEMM,
    "vector": acl.GEMM(f32(1, 19), f32(19, 35, padding=(1, 2, 0, 3))),
    "gemmlowp": acl.GEMMLowp(u8(7, 70), u8(70, 19), dst=acl.TensorInfo(scale=0.5)),
    "convolution": acl.GEMMConvolution(f32(1, 5, 6, 3, layout="NHWC"), f32(5, 3, 3, 3), pad=1),
    "convolution-u8": acl.GEMMConvolution(
        u8(6, 5, 4, layout="NCHW"), u8(6, 3, 3, 2), pad=1, groups=2
    ),
    "softmax-short": acl.Softmax(f32(5, 13)),
    "softmax-long": acl.Softmax(f32(3, 515)),
    "softmax-u8": acl.Softmax(u8(2, 521)),
    "softmax-huge": acl.Softmax(f32(1, 17001)),
    "space_to_batch": acl.SpaceToBatch(SPACE, block=2, pad=((1, 0), (1, 1))),
    "batch_to_space": acl.BatchToSpace(BATCH, block=2, crop=((1, 0), (1, 1))),
    "im2col": acl.Im2Col(f32(1, 4, 5, 6, layout="NHWC"), kernel=3, pad=1, has_bias=True),
}
ONE_SCHEDULE = {
    "depthwise": acl.DepthwiseConvolution(u8(1, 5, 4, 7, layout="NHWC"), u8(3, 3, 7), pad=1),
    "pooling": acl.Pooling(f32(1, 5, 4, 7, layout="NHWC"), kernel=3, stride=2, pad=1),
    "add-f16": acl.Add(acl.TensorInfo((3, 37), "f16"), acl.TensorInfo((37,), "f16")),
    "add": acl.Add(u8(3, 37), u8(37)),
}


@pytest.mark.parametrize(
    ("name", "target", "schedule"),
    [(name, *setting) for name in OPERATORS for setting in SETTINGS]
    + [(name, DISCRETE, "auto") for name in ONE_SCHEDULE],
)
def test_kernels_are_clean(oclgrind, name, target, schedule):
    check((OPERATORS | ONE_SCHEDULE)[name], target, device=oclgrind, schedule=schedule)
    assert oclgrind.findings() == ""


@pytest.mark.parametrize(
    ("right", "wrong", "finding"),
    [
        (rb"barrier\(CLK_LOCAL_MEM_FENCE\);", b"", "data race"),
        (rb"< 13\)", b"< 14)", "Invalid write"),
    ],
)
def test_a_planted_fault_is_found(oclgrind, right, wrong, finding):
    run = oclgrind.load(acl.build(GEMM, DISCRETE), lambda text: re.sub(right, wrong, text))
    run(**random_inputs(GEMM))
    assert finding in oclgrind.findings()
