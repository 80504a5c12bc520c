"""The activations that are not simply one of Relax's operators. NaN passes through each."""

from tvm.relax import op as R

from tvm_acl.models.readers.common.arithmetic import clip, in_f32, scaled
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.values import Value


def gelu(emit: Emitter, x: Value, tanh: bool = False) -> Value:
    return emit(R.nn.gelu_tanh if tanh else R.nn.gelu, x)


def leaky_relu(emit: Emitter, x: Value, alpha: float) -> Value:
    return emit(R.nn.leakyrelu, x, alpha=float(alpha))


def prelu(emit: Emitter, x: Value, slope: Value) -> Value:
    """The slope broadcasts as in NumPy."""
    return emit(R.where, emit(R.less, x, 0), emit(R.multiply, x, slope), x)


def elu(emit: Emitter, x: Value, alpha: float = 1, rate: float = 1) -> Value:
    """Below zero, `alpha * (exp(rate * x) - 1)`."""

    def formula(x: Value) -> Value:
        below = emit(R.subtract, emit(R.exp, scaled(emit, x, rate)), 1)
        return emit(R.where, emit(R.less, x, 0), scaled(emit, below, alpha), x)

    return in_f32(emit, x, formula)


def hard_sigmoid(emit: Emitter, x: Value, alpha: float = 1 / 6, beta: float = 0.5) -> Value:
    return clip(emit, scaled(emit, x, alpha, beta), 0, 1)


def hard_swish(emit: Emitter, x: Value) -> Value:
    return emit(R.multiply, x, hard_sigmoid(emit, x))


def softplus(emit: Emitter, x: Value) -> Value:
    """As `max(x, 0) + log(1 + exp(-|x|))`, which cannot overflow."""

    def formula(x: Value) -> Value:
        small = emit(R.exp, emit(R.negative, emit(R.abs, x)))
        # Where adding 1 would round most of it away, two terms of the series are exact.
        series = emit(R.multiply, small, scaled(emit, small, -0.5, 1))
        tail = emit(R.where, emit(R.less, small, 2**-8), series, emit(R.log, emit(R.add, small, 1)))
        return emit(R.add, emit(R.nn.relu, x), tail)

    return in_f32(emit, x, formula)


def mish(emit: Emitter, x: Value) -> Value:
    return emit(R.multiply, x, emit(R.tanh, softplus(emit, x)))
