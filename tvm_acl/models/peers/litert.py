"""LiteRT, with its reference kernels."""

import collections
import importlib.metadata
from collections.abc import Callable

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tvm_acl.models.peers.runtime import Answer, Question, Tensors

_EIGHT_BITS = (np.int8, np.uint8)


def answer(question: Question) -> Answer:
    path, version = str(question.path), importlib.metadata.version("ai-edge-litert")
    try:
        reference = Interpreter(
            path,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        return _with_inner_tensors(version, reference, question)
    except RuntimeError:
        # Some operators exist only in its XNNPACK delegate, which shows no inner tensor.
        interpreter = Interpreter(path)
        call, subgraph = _caller(interpreter, question)
        if _quantized(interpreter, subgraph)[0] & {*question.inner}:
            raise
        return Answer(version, [call() for _ in range(question.calls)])


def _with_inner_tensors(version: str, interpreter: Interpreter, question: Question) -> Answer:
    call, subgraph = _caller(interpreter, question)
    rounded, operands = _quantized(interpreter, subgraph)
    places = collections.defaultdict(list)
    for tensor in interpreter.get_tensor_details(subgraph):
        places[tensor["name"]].append(tensor["index"])
    inner = [x for x in question.inner if question.wants_all or x in rounded or x in operands]

    def tensors(outputs: Tensors) -> Tensors:
        named = (name for name in inner if len(places[name]) == 1)
        return {**{x: interpreter.get_tensor(*places[x], subgraph) for x in named}, **outputs}

    calls = [tensors(call()) for _ in range(question.calls)]
    outputs = interpreter.get_output_details() if question.signature is None else ()
    unnamed = {x for x, y in zip(question.outputs, outputs, strict=False) if y["name"] in rounded}
    return Answer(version, calls, frozenset(rounded | unnamed))


def _caller(interpreter: Interpreter, question: Question) -> tuple[Callable[[], Tensors], int]:
    """What makes one call and gives its outputs, and the number of the subgraph that it runs."""
    if question.signature is not None:
        runner = interpreter.get_signature_runner(question.signature)
        inputs = {key: question.inputs[x["name"]] for key, x in runner.get_input_details().items()}
        names = {key: x["name"] for key, x in runner.get_output_details().items()}
        return lambda: {names[x]: y for x, y in runner(**inputs).items()}, runner._subgraph_index

    # By position, as a file's tensors need not have distinct names.
    places = [x["index"] for x in interpreter.get_input_details()]
    for place, array in zip(places, question.inputs.values(), strict=True):
        interpreter.resize_tensor_input(place, np.array(array.shape, np.int32))
    interpreter.allocate_tensors()

    def call() -> Tensors:
        for place, array in zip(places, question.inputs.values(), strict=True):
            interpreter.set_tensor(place, array)
        interpreter.invoke()
        outputs = [interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()]
        return dict(zip(question.outputs, outputs, strict=True))

    return call, 0


def _quantized(interpreter: Interpreter, subgraph: int) -> tuple[set[str], set[str]]:
    """The tensors that are rounded, and the floats that hybrid operators round as they read them.

    LiteRT lists the operators of its first subgraph only.
    """
    tensors = {x["index"]: x for x in interpreter.get_tensor_details(subgraph)}
    rounded = {x["name"] for x in tensors.values() if x["quantization_parameters"]["scales"].size}
    rounded -= {x["name"] for x in tensors.values() if np.dtype(x["dtype"]).kind == "f"}
    operands = set()
    for operator in () if subgraph else interpreter._get_ops_details():
        first, *others = [tensors[x] for x in operator["inputs"] if x in tensors] or [{}]
        has_weights = any(x["name"] in rounded and x["dtype"] in _EIGHT_BITS for x in others)
        if has_weights and first["dtype"] == np.float32:
            operands.add(first["name"])
            rounded.update(tensors[x]["name"] for x in operator["outputs"])
    return rounded, operands
