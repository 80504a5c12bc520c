"""The activations that are not simply one of Relax's operators. NaN passes through each."""

from tvm.relax import op as R

from tvm_acl.models.readers.common.arithmetic import clip, in_f32, scaled
from tvm_acl.models.readers.emitter import Emitter
from tvm_acl.models.readers.values import Value

_SOFTPLUS_IS_X = 40.0
"""From here on, even in F64."""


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
    return emit(R.nn.softplus, x, threshold=_SOFTPLUS_IS_X)


def mish(emit: Emitter, x: Value) -> Value:
    return emit(R.multiply, x, emit(R.tanh, softplus(emit, x)))
