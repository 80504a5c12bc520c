"""Operators to test: ACL's recorded cases, and random configurations."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import broadcastable_shapes

import tvm_acl as acl
from tests.ops.matmul import test_gemm as gemm
from tests.ops.matmul import test_gemmlowp as gemmlowp
from tests.ops.rowwise import test_softmax as softmax
from tests.ops.sliding import test_depthwise_convolution as depthwise
from tests.ops.sliding import test_gemm_convolution as convolution
from tests.ops.sliding import test_pooling as pooling
from tests.ops.sliding import test_transposed_convolution as transposed
from tests.support import movement, strategies, vectors


def _of_tensors(kind, **more):
    return lambda case: kind(**vectors.infos(case) | {key: x(case) for key, x in more.items()})


RECORDED = {
    "add": _of_tensors(acl.Add),
    "batch_to_space": movement.configure,
    "col2im": movement.configure,
    "conv": lambda case: acl.GEMMConvolution(**convolution.arguments(case)),
    "depthwise": depthwise.recorded,
    "fully_connected": _of_tensors(
        acl.FullyConnected, activation=lambda case: vectors.activation(case["params"])
    ),
    "gemm": _of_tensors(
        acl.GEMM, alpha=lambda x: x["params"]["alpha"], beta=lambda x: x["params"]["beta"]
    ),
    "gemmlowp_fused": gemmlowp.recorded,
    "gemmlowp_s32": gemmlowp.recorded,
    "im2col": movement.configure,
    "interleave4x4": _of_tensors(acl.Interleave4x4),
    "log_softmax": softmax.recorded,
    "output_stage": lambda x: acl.OutputStage(**vectors.infos(x) | gemmlowp.output_stage(x)),
    "pool": pooling.recorded,
    "softmax": softmax.recorded,
    "space_to_batch": movement.configure,
    "transpose1xw": _of_tensors(acl.Transpose1xW),
    "weights_reshape": movement.configure,
}


def recorded_arrays(case):
    """The inputs, and ACL's result with zeros where it leaves lanes undefined."""
    arrays = vectors.arrays(case) | movement.run_time_values(case)
    want = arrays.pop("dst")
    return arrays, np.where(arrays.pop("defined", True), want, want.dtype.type(0))


@st.composite
def _adds(draw):
    dtype = draw(st.sampled_from(["qasymm8_signed", "f32", "f16", "qasymm8"]))
    shape = (draw(st.integers(1, 3)), draw(strategies.sizes), draw(strategies.sizes))
    shapes = [shape, draw(broadcastable_shapes(shape, min_dims=1, max_dims=3, max_side=65))]
    a, b = (draw(strategies.tensors(x, dtype)) for x in draw(st.permutations(shapes)))
    return acl.Add(a, b, draw(strategies.outputs(dtype)), draw(strategies.activations))


@st.composite
def _fully_connecteds(draw):
    src, weights, bias, dst = draw(strategies.layer_types(draw(st.booleans())))
    rows, outputs, channels = (draw(strategies.sizes) for _ in range(3))
    pixels = draw(st.sampled_from([1, 3, 11]))
    return acl.FullyConnected(
        draw(strategies.tensors((rows, pixels, channels), src)),
        draw(strategies.tensors((outputs, pixels * channels), weights, outputs)),
        draw(strategies.tensors((outputs,), bias)),
        draw(strategies.outputs(dst)),
    )


@st.composite
def _reshapes(draw):
    kind = draw(st.sampled_from([acl.Interleave4x4, acl.Transpose1xW]))
    shape = draw(st.lists(strategies.sizes, min_size=1, max_size=3))
    dtype = draw(st.sampled_from(["u8", "f16", "s32"]))
    return kind(
        *(acl.TensorInfo(x, dtype, padding=draw(strategies.paddings)) for x in (shape, None))
    )


@st.composite
def _matrix_multiplies(draw):
    m, n, k = (draw(strategies.sizes) for _ in range(3))
    dtypes = draw(st.sampled_from([("f32", "f32"), ("f16", "f16"), ("u8", "s8")]))
    a, b = acl.TensorInfo((m, k), dtypes[0]), acl.TensorInfo((k, n), dtypes[1])
    if m > 1:
        a, b = acl.Interleave4x4(a).dst, acl.Transpose1xW(b).dst
    return acl.MatrixMultiply(a, b, m=m, n=n)


RANDOM = {
    "add": _adds(),
    "convolution": st.booleans().flatmap(convolution.convolutions),
    "depthwise": st.booleans().flatmap(depthwise.convolutions),
    "fully_connected": _fully_connecteds(),
    "gemm": gemm.gemms(),
    "gemmlowp": gemmlowp.products(),
    "im2col": movement.im2cols() | movement.col2ims() | movement.weights_reshapes(),
    "matrix_multiply": _matrix_multiplies(),
    "pooling": pooling.poolings(),
    "reshapes": _reshapes(),
    "softmax": softmax.FLOATS | softmax.INTEGERS,
    "space_batch": movement.space_to_batches() | movement.batch_to_spaces(),
    "transposed": st.booleans().flatmap(transposed.convolutions),
}
