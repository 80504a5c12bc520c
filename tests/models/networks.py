"""Small models with seeded weights."""

import numpy as np

from benchmarks.models.onnx_writer import OnnxWriter
from benchmarks.models.tflite_writer import ACTIVATIONS, SAME, VALID, TfliteWriter
from tvm_acl import TensorInfo


class Onnx(OnnxWriter):
    def __init__(self, dtype=np.float32):
        super().__init__()
        self.random, self.dtype = np.random.default_rng(0), dtype

    def weights(self, *shape):
        spread = np.prod(shape[1:]) ** -0.5
        return self.random.normal(0, spread, shape).astype(self.dtype)

    def conv(self, x, *shape, **attributes):
        return self.node("Conv", x, self.weights(*shape), self.weights(shape[0]), **attributes)

    def batch_norm(self, x, channels):
        scale, offset, mean, root = (self.weights(channels) for _ in range(4))
        return self.node("BatchNormalization", x, scale, offset, mean, root**2 + self.dtype(0.5))

    def scalars(self, *values):
        return [np.array(value, self.dtype) for value in values]


class Tflite(TfliteWriter):
    """Tracks shapes, and gives each quantized tensor a scale of its own."""

    def __init__(self, dtype):
        super().__init__()
        self.random, self.dtype, self.infos = np.random.default_rng(0), dtype, {}

    def info(self, shape, scale=None, zero_point=None):
        if self.dtype == "f32":
            return TensorInfo(shape, "f32")
        zero_point = int(self.random.integers(-40, 0)) if zero_point is None else zero_point
        scale = float(np.float32(scale or self.random.uniform(0.02, 0.04)))
        zero_point += 128 * (self.dtype == "qasymm8")
        return TensorInfo(shape, self.dtype, scale=scale, zero_point=zero_point)

    def tensor(self, info, *others, **named):
        number = super().tensor(info, *others, **named)
        self.infos[number] = info
        return number

    def like(self, x, *shape):
        return self.infos[x].replace(shape=shape or self.infos[x].shape)

    def parameters(self, x, shape, axis=0):
        """Weights whose output channels lie along `axis`, and a bias."""
        channels, spread = shape[axis], (np.prod(shape) / shape[axis]) ** -0.5
        if self.dtype == "f32":
            sizes = ((shape, spread), (channels, 0.3))
            return [self.random.normal(0, x, size).astype("f4") for size, x in sizes]
        scales = (self.random.uniform(0.8, 1.2, channels) * spread / 70).astype("f4")
        if self.dtype == "qasymm8" or len(shape) == 2:
            scales = scales[:1]
            zero = 120 * (self.dtype == "qasymm8")
            info = TensorInfo(shape, self.dtype, scale=float(scales[0]), zero_point=zero)
        else:
            info = TensorInfo(shape, "qsymm8_per_channel", scale=scales.tolist())
        least, greatest = info.dtype.limits
        values = self.random.integers(least + 1, greatest, shape, endpoint=True)
        bias = self.random.integers(-2000, 2000, channels)
        return [
            self.tensor(info, values, axis=axis),
            self.tensor(TensorInfo((channels,), "s32"), bias, scales * self.infos[x].scale),
        ]

    def conv(self, x, channels, size, stride=1, padding=SAME, activation=None, depthwise=False):
        depth = self.infos[x].shape[-1]
        fields = {"padding": padding, "strideH": stride, "strideW": stride}
        fields["fusedActivationFunction"] = ACTIVATIONS[activation]
        dst = self.info((*self._slid(x, size, stride, padding), channels))
        if not depthwise:
            inputs = [x, *self.parameters(x, (channels, size, size, depth))]
            return self.node("CONV_2D", inputs, dst, "Conv2D", **fields)
        inputs = [x, *self.parameters(x, (1, size, size, channels), axis=3)]
        fields["depthMultiplier"] = channels // depth
        return self.node("DEPTHWISE_CONV_2D", inputs, dst, "DepthwiseConv2D", **fields)

    def pool(self, kind, x, size, stride):
        dst = self.like(x, *self._slid(x, size, stride, SAME), self.infos[x].shape[-1])
        window = {"filterHeight": size, "filterWidth": size, "strideH": stride, "strideW": stride}
        return self.node(f"{kind}_POOL_2D", [x], dst, "Pool2D", padding=SAME, **window)

    def dense(self, x, outputs):
        batch, *rest = self.infos[x].shape
        inputs = [x, *self.parameters(x, (outputs, int(np.prod(rest))))]
        return self.node("FULLY_CONNECTED", inputs, self.info((batch, outputs)), "FullyConnected")

    def _slid(self, x, size, stride, padding):
        batch, *sides, _ = self.infos[x].shape
        return batch, *((side - (size if padding == VALID else 1)) // stride + 1 for side in sides)


def classifier(dtype, signature=None):
    """TFLite: each kind of layer once. Returns the file's content."""
    net = Tflite(dtype)
    x = net.input("serving:0", net.info((1, 11, 9, 3)), signature)
    x = net.conv(x, 8, 3, stride=2, activation="relu6")
    y = net.conv(x, 8, 3, activation="relu", depthwise=True)
    x = net.node("ADD", [x, y], net.info((1, 6, 5, 8), 0.06), "Add", fusedActivationFunction=1)
    x = net.pool("AVERAGE", x, 3, 2)
    x = net.dense(x, 7)
    return net.finish(
        {"scores": net.node("SOFTMAX", [x], net.info((1, 7), 1 / 256, -128), "Softmax", beta=0.5)}
    )


def residual_block(shape=(1, 3, 10, 12)):
    """ONNX, in NCHW, with an arctangent that no operator of ours covers."""
    net = Onnx()
    x = net.node("Conv", net.input("image", shape), net.weights(8, 3, 3, 3), pads=[1] * 4)
    x = net.node("Relu", net.batch_norm(x, 8))
    x = net.node("Add", x, net.node("Sigmoid", net.conv(x, 8, 8, 1, 1)))
    pooled = net.node("Flatten", net.node("GlobalAveragePool", x))
    logits = net.node("Gemm", pooled, net.weights(5, 8), net.weights(5), transB=1)
    return net.finish({"logits": net.node("Atan", logits), "features": x})
