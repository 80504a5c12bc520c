"""ResNet-18 as an ONNX model, with the operators that PyTorch's exporter gives, but without it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from benchmarks.models.onnx_writer import OnnxWriter
from tvm_acl.core.files import cache_dir, write_atomically

WEIGHTS = "timm/resnet18.a1_in1k"


def resnet18() -> Path:
    """The first call downloads the weights from Hugging Face."""
    path = cache_dir("benchmarks", "resnet18.onnx")
    if not path.exists():
        write_atomically(path, _exported(load_file(hf_hub_download(WEIGHTS, "model.safetensors"))))
    return path


def _exported(weights: Mapping[str, np.ndarray]) -> bytes:
    writer = OnnxWriter()

    def normalized(x: str, convolution: str, norm: str, stride: int = 1) -> str:
        filters = weights[f"{convolution}.weight"]
        x = writer.node("Conv", x, filters, strides=[stride] * 2, pads=[filters.shape[-1] // 2] * 4)
        keys = ("weight", "bias", "running_mean", "running_var")
        return writer.node("BatchNormalization", x, *(weights[f"{norm}.{key}"] for key in keys))

    x = writer.node("Relu", normalized(writer.input("image", (1, 3, 224, 224)), "conv1", "bn1", 2))
    x = writer.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in weights else 1
        y = writer.node("Relu", normalized(x, f"{block}.conv1", f"{block}.bn1", stride))
        y = normalized(y, f"{block}.conv2", f"{block}.bn2")
        if stride > 1:
            x = normalized(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = writer.node("Relu", writer.node("Add", y, x))
    x = writer.node("Flatten", writer.node("GlobalAveragePool", x))
    logits = writer.node("Gemm", x, weights["fc.weight"], weights["fc.bias"], transB=1)
    return writer.finish({"logits": logits})
