"""PyTorch's own kernels, one call of the program after another.

The archive is opened by our code, as `torch.export.load` would run its pickles.
"""

import numpy as np
import torch

from tvm_acl.models.peers.runtime import Answer, Question, Tensors
from tvm_acl.models.readers.torch.archive import read_archive
from tvm_acl.models.readers.torch.program import (
    ARITHMETIC,
    Argument,
    Call,
    Program,
    aten_operator,
    follow,
)


def answer(question: Question) -> Answer:
    program = read_archive(question.path.read_bytes())
    with torch.inference_mode():
        calls = [_call(program, question) for _ in range(question.calls)]
    return Answer(str(torch.__version__), calls)


def _call(program: Program, question: Question) -> Tensors:
    wanted, tensors = set(question.inner if question.wants_all else ()), {}

    def apply(call: Call, positional: list[Argument], keywords: dict[str, Argument]) -> Argument:
        function = ARITHMETIC.get(call.target) or aten_operator(call.target)
        result = function(*positional, **keywords)
        if call.name in wanted:
            tensors[call.name] = _copy(result)
        return result

    scope = program.stored | {name: torch.tensor(x) for name, x in question.inputs.items()}
    results = follow(program.body, [scope[name] for name in program.body.inputs], apply)
    program.stored |= {name: results[position] for name, position in program.updates.items()}
    return tensors | {name: _copy(results[position]) for name, position in program.outputs}


def _copy(result: Argument) -> np.ndarray:
    """A later call may write to the tensor."""
    return np.array(result.numpy() if isinstance(result, torch.Tensor) else result)
