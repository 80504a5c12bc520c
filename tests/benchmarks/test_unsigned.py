import numpy as np
import onnx
import onnxruntime as ort

from benchmarks.models.unsigned import with_unsigned_activations


def test_activations_become_unsigned_and_the_result_stays(tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["": 17]>
        net (float[4] x) => (float[4] y)
        <float scale = {0.5}, int8 zero = {-3}, int8[4] weights = {-128, 0, 1, 127}> {
            stored = QuantizeLinear(x, scale, zero)
            a = DequantizeLinear(stored, scale, zero)
            b = DequantizeLinear(weights, scale, zero)
            y = Add(a, b)
        }""")
    onnx.save(model, tmp_path / "net.onnx")
    rewritten = with_unsigned_activations(tmp_path / "net.onnx")

    inferred = onnx.shape_inference.infer_shapes(onnx.load_from_string(rewritten))
    types = {x.name: x.type.tensor_type.elem_type for x in inferred.graph.value_info}
    assert types["stored"] == onnx.TensorProto.UINT8
    (y,) = ort.InferenceSession(rewritten).run(None, {"x": np.float32([-99, -1.1, 2.3, 99])})
    assert y.tolist() == [-125, 0.5, 4.5, 130]
