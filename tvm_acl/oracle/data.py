"""Seeded random inputs."""

import numpy as np

from tvm_acl.core.dtypes import DataType
from tvm_acl.core.graph import Buildable
from tvm_acl.core.tensor_info import TensorInfo
from tvm_acl.oracle.table import oracle_of

_S32_RANGE = 2**13
"""S32 inputs are sums and biases: over their whole range, every 8-bit result would saturate."""


def random_inputs(op: Buildable, seed: int = 0) -> dict[str, np.ndarray]:
    generator, graph = np.random.default_rng(seed), op.graph()
    arrays = {name: random_array(info, generator) for name, info in graph.inputs.items()}
    for node in graph.nodes:
        for key, array in oracle_of(node.op).sample(node.op, generator).items():
            if node.inputs[key] in arrays:
                arrays[node.inputs[key]] = array.reshape(arrays[node.inputs[key]].shape)
    return arrays


def random_array(info: TensorInfo, generator: np.random.Generator) -> np.ndarray:
    if info.dtype.is_float:
        return (generator.random(info.shape, np.float32) * 2 - 1).astype(info.dtype.numpy)
    low, high = (-_S32_RANGE, _S32_RANGE) if info.dtype is DataType.S32 else info.dtype.limits
    return generator.integers(low, high, info.shape, info.dtype.numpy, endpoint=True)
