"""The Relax pass and pipeline, on modules that do not come from `load_model`."""

import contextlib

import numpy as np
import onnx
import pytest
import tflite
import tvm
from tvm import relax, tirx
from tvm.relax import op as R
from tvm.relax.frontend.onnx import from_onnx
from tvm.relax.frontend.tflite import from_tflite
from tvm.script import relax as S

import tvm_acl as acl
from tests.models.networks import Tflite, residual_block
from tests.models.peers import assert_close, litert, onnxruntime
from tvm_acl.core.tools import c_compiler
from tvm_acl.devices.address import open_link
from tvm_acl.models.rewrite.flow import name_of

HOST = acl.Target.parse("host").to_tvm()
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("f4")


def module_of(body, *shapes):
    parameters = [relax.Var(f"x{n}", relax.TensorType(x, "float32")) for n, x in enumerate(shapes)]
    builder = relax.BlockBuilder()
    with builder.function("main", parameters):
        with builder.dataflow():
            result = builder.emit_output(body(*parameters))
        builder.emit_func_output(result)
    return builder.get()


def calls(module):
    """Ours go by their operator's name."""
    names = (name_of(x.value) for block in module["main"].body.blocks for x in block.bindings)
    return [x.rpartition("_")[0] if "tvm_acl" in x else x for x in names if x not in ("", "item")]


def run(built, *arrays):
    result = relax.VirtualMachine(built, tvm.cpu())["main"](*map(tvm.runtime.tensor, arrays))
    return result.numpy() if hasattr(result, "numpy") else [x.numpy() for x in result]


def test_the_pass_takes_what_it_can_and_leaves_the_rest():
    weights, bias = relax.const(floats(4, 1, 3, 3)), relax.const(floats(4, 1, 1))

    def body(x, matrix):
        x = R.nn.relu(R.add(R.nn.conv2d(x, weights), bias))
        return R.matmul(R.sinh(R.nn.batch_flatten(R.nn.adaptive_avg_pool2d(x, 1))), matrix)

    module, arrays = module_of(body, (2, 1, 6, 6), (4, 3)), (floats(2, 1, 6, 6), floats(4, 3))
    before, offloaded = module.script(), acl.relax_pass()(module)
    assert module.script() == before
    assert [x for x in calls(offloaded) if x != "reshape"] == [
        "tvm_acl_gemm_convolution", "tvm_acl_pooling", "sinh", "tvm_acl_gemm",
    ]  # fmt: skip
    want = run(tvm.compile(module, HOST), *arrays)
    np.testing.assert_allclose(run(tvm.compile(offloaded, HOST), *arrays), want, atol=1e-5)


def test_symbolic_shapes_stay_with_tvm():
    rows, matrix = tirx.Var("rows", "int64"), floats(4, 3)
    module = module_of(lambda x: R.nn.relu(R.matmul(x, relax.const(matrix))), (rows, 4))
    assert calls(acl.relax_pass()(module)) == ["matmul", "nn.relu"]
    built, x = tvm.compile(module, HOST, relax_pipeline=acl.relax_pipeline()), floats(5, 4)
    np.testing.assert_allclose(run(built, x), np.maximum(x @ matrix, 0), atol=1e-5)


def test_control_flow_and_other_functions_keep_working():
    @tvm.script.ir_module
    class Module:
        @S.function(private=True)
        def square(x: S.Tensor((3, 3), "float32")) -> S.Tensor((3, 3), "float32"):
            return S.matmul(x, x)

        @S.function
        def main(x: S.Tensor((3, 3), "float32"), again: S.Tensor((), "bool")):
            y = S.nn.softmax(x)
            if again:  # noqa: SIM108
                z = Module.square(y)
            else:
                z = S.negative(y)
            return S.add(z, y)

    built, x = tvm.compile(Module, "llvm", relax_pipeline=acl.relax_pipeline()), floats(3, 3)
    assert all(f"tvm_acl_{name}" in built.as_text() for name in ("softmax", "gemm", "add"))
    y = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    np.testing.assert_allclose(run(built, x, np.array(True)), y @ y + y, atol=1e-6)
    np.testing.assert_allclose(run(built, x, np.array(False)), 0, atol=1e-6)


@pytest.mark.parametrize("as_parameters", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_the_pipeline_on_tvms_own_import_of_onnx(save, as_parameters):
    path, image = save(residual_block()), floats(1, 3, 10, 12)
    module = from_onnx(onnx.load(path), keep_params_in_input=as_parameters)
    module, weights = relax.frontend.detach_params(module)
    built = tvm.compile(module, HOST, relax_pipeline=acl.relax_pipeline(threads=2))
    assert "tvm_acl_gemm_convolution" in built.as_text()
    results = run(built, image, *(x.numpy() for x in weights.get("main", ())))
    want = onnxruntime(path, {"image": image})
    assert_close(dict(zip(want, results, strict=True)), want)


def test_the_pipeline_cross_compiles_a_quantized_model(save, tmp_path):
    net = Tflite("qasymm8_signed")
    x = net.conv(net.input("x", net.info((1, 6, 6, 4))), 8, 3, activation="relu")
    content = net.finish({"y": net.pool("AVERAGE", x, 2, 2)})
    module, target = from_tflite(tflite.Model.GetRootAsModel(content, 0)), "cortex-a76"
    assert calls(acl.relax_pass(target)(module)) == ["tvm_acl_gemm_convolution", "tvm_acl_pooling"]

    target, library = acl.Target.parse(target), tmp_path / "net.so"
    built = tvm.compile(module, target.to_tvm(), relax_pipeline=acl.relax_pipeline())
    built.export_library(str(library), cc=str(c_compiler("aarch64").path()))
    x, link = RANDOM.integers(-128, 128, (1, 6, 6, 4), np.int8), open_link("qemu", target)
    with contextlib.closing(link), link.watch():
        link.session.upload(str(library))
        machine = relax.VirtualMachine(link.session.load_module("net.so"), link.session.cpu())
        machine.set_input("main", tvm.runtime.tensor(x, link.session.cpu()))
        machine.invoke_stateful("main")
        result = machine.get_outputs("main").numpy()
    assert_close({"y": result}, litert(save(content), {"x": x}), steps=1)


def test_the_pass_refuses_opencl():
    with pytest.raises(acl.ValidationError, match="use load_model and build"):
        acl.relax_pass("opencl")
