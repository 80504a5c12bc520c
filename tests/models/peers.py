"""What LiteRT and ONNX Runtime give."""

import numpy as np
import onnxruntime as ort
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tvm_acl.models.stepwise import first_mismatch, run_layers
from tvm_acl.oracle.data import random_inputs

_KINDS = {
    "gemm_convolution": ["CONV_2D"],
    "depthwise_convolution": ["DEPTHWISE_CONV_2D"],
    "fully_connected": ["FULLY_CONNECTED"],
    "pooling": ["AVERAGE_POOL_2D", "MAX_POOL_2D"],
    "add": ["ADD"],
    "softmax": ["SOFTMAX"],
}


def by_name(model, result):
    return result if isinstance(result, dict) else dict.fromkeys(model.outputs, result)


def onnxruntime(path, inputs):
    """With each operator run as it is written."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def litert_tensors(path, inputs):
    """An interpreter that has run its reference kernels, and has kept every tensor."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    for details in interpreter.get_input_details():
        interpreter.resize_tensor_input(details["index"], inputs[details["name"]].shape)
    interpreter.allocate_tensors()
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], inputs[details["name"]])
    interpreter.invoke()
    return interpreter


def litert(path, inputs):
    interpreter = litert_tensors(path, inputs)
    return {x["name"]: interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()}


def assert_close(got, want, steps=0, error=1e-4):
    """Floats within `error` of the largest, and integers within `steps`."""
    assert list(got) == list(want)
    for name, wanted in want.items():
        assert got[name].shape == (wanted.shape or (1,))
        assert got[name].dtype == (np.uint8 if wanted.dtype == bool else wanted.dtype)
        allowed = error * np.abs(wanted).max() if wanted.dtype.kind == "f" else steps
        np.testing.assert_allclose(
            got[name].astype(float), wanted, rtol=0, atol=allowed, err_msg=name
        )


def assert_agrees(path, module, device, count):
    """On `count` inputs: a float model's outputs, or each layer of a quantized TFLite model."""
    model, loaded = module.op, device.load(module)
    samples = [random_inputs(model, seed) for seed in range(count)]
    if all(info.dtype.is_float for info in model.outputs.values()):
        peer = litert if path.suffix == ".tflite" else onnxruntime
        for inputs in samples:
            assert_close(by_name(model, loaded(**inputs)), peer(path, inputs))
        return
    runs = list(run_layers(module, device, samples[0]))
    assert first_mismatch(runs, by_name(model, loaded(**samples[0]))) is None
    for inputs in samples:
        _assert_layers_agree(runs, litert_tensors(path, inputs))


def _assert_layers_agree(runs, interpreter):
    """Each layer is given LiteRT's input for it, and must be within a step of LiteRT's output."""
    details = {x["index"]: x for x in interpreter.get_tensor_details()}
    theirs = interpreter._get_ops_details()
    before_reshape = {x["outputs"][0]: x["inputs"][0] for x in theirs if x["op_name"] == "RESHAPE"}
    numbers = {x["name"]: x["index"] for x in interpreter.get_input_details()}
    assert len(runs) + len(before_reshape) == len(theirs)
    for run in runs:
        op, sources = run.node.op, {key: numbers[run.node.inputs[key]] for key in run.inputs}
        (twin,) = (
            x["outputs"][0]
            for x in theirs
            if x["op_name"] in _KINDS[op.name]
            and set(sources.values()) <= {before_reshape.get(n, n) for n in x["inputs"]}
            and (
                op.name == "pooling" or details[x["outputs"][0]]["quantization"][0] == op.dst.scale
            )
        )
        numbers[run.node.output] = twin
        got = run.loaded(
            *(interpreter.get_tensor(n).reshape(op.inputs[k].shape) for k, n in sources.items())
        )
        want = interpreter.get_tensor(twin).reshape(got.shape)
        assert_close({run.node.name: got}, {run.node.name: want}, steps=1)
