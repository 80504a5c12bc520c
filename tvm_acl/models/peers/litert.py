"""LiteRT, with its reference kernels."""

import collections
import importlib.metadata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from tvm_acl.models.peers.runtime import Answer, Question, Tensors


class _Subgraph(NamedTuple):
    number: int
    operators: list[tuple[list[int], list[int]]]
    """The inputs and the outputs of each."""


def answer(question: Question) -> Answer:
    path, subgraph = str(question.path), _subgraph(question)
    try:
        reference = Interpreter(
            path,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
            experimental_preserve_all_tensors=True,
        )
        calls, rounded = _with_inner_tensors(reference, subgraph, question)
    except RuntimeError:
        # Some operators exist only in its XNNPACK delegate, which shows no inner tensor.
        interpreter = Interpreter(path)
        rounded = _quantized(interpreter, subgraph)[0].intersection(question.inner)
        if rounded:
            raise
        call = _caller(interpreter, question)
        calls = [call() for _ in range(question.calls)]
    return Answer(importlib.metadata.version("ai-edge-litert"), calls, frozenset(rounded))


def _subgraph(question: Question) -> _Subgraph:
    """From the file, as the interpreter lists the operators of the first subgraph only."""
    model = schema.Model.GetRootAs(question.path.read_bytes())
    signatures = map(model.SignatureDefs, range(model.SignatureDefsLength()))
    key = question.signature and question.signature.encode()
    number = next((x.SubgraphIndex() for x in signatures if key and x.SignatureKey() == key), 0)
    graph = model.Subgraphs(number)
    operators = [
        (
            list(map(x.Inputs, range(x.InputsLength()))),
            list(map(x.Outputs, range(x.OutputsLength()))),
        )
        for x in map(graph.Operators, range(graph.OperatorsLength()))
    ]
    return _Subgraph(number, operators)


def _with_inner_tensors(
    interpreter: Interpreter, subgraph: _Subgraph, question: Question
) -> tuple[list[Tensors], set[str]]:
    """The tensors of each call, and the names of those that are rounded."""
    call = _caller(interpreter, question)
    rounded, operands = _quantized(interpreter, subgraph)
    places = collections.defaultdict(list)
    for tensor in interpreter.get_tensor_details(subgraph.number):
        places[tensor["name"]].append(tensor["index"])
    inner = [x for x in question.inner if question.wants_all or x in rounded or x in operands]

    def tensors(outputs: Tensors) -> Tensors:
        named = (name for name in inner if len(places[name]) == 1)
        return {x: interpreter.get_tensor(*places[x], subgraph.number) for x in named} | {**outputs}

    # We give an output a name of our own if the file's is empty, or is another's too.
    outputs = interpreter.get_output_details() if question.signature is None else ()
    renamed = {x for x, y in zip(question.outputs, outputs, strict=False) if y["name"] in rounded}
    return [tensors(call()) for _ in range(question.calls)], rounded | renamed


def _caller(interpreter: Interpreter, question: Question) -> Callable[[], Tensors]:
    """What makes one call, and gives its outputs."""
    if question.signature is not None:
        runner = interpreter.get_signature_runner(question.signature)
        inputs = {key: question.inputs[x["name"]] for key, x in runner.get_input_details().items()}
        names = {key: x["name"] for key, x in runner.get_output_details().items()}
        return lambda: {names[key]: array for key, array in runner(**inputs).items()}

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

    return call


def _quantized(interpreter: Interpreter, subgraph: _Subgraph) -> tuple[set[str], set[str]]:
    """The tensors that are rounded, and the floats that hybrid operators round as they read."""
    tensors = interpreter.get_tensor_details(subgraph.number)
    names = {x["index"]: x["name"] for x in tensors}
    floats = {x["index"] for x in tensors if np.dtype(x["dtype"]).kind == "f"}
    scaled = {x["index"] for x in tensors if x["quantization_parameters"]["scales"].size} - floats
    rounded, operands = set(scaled), set()
    for inputs, outputs in subgraph.operators:
        if scaled.intersection(inputs) and floats.intersection(inputs):
            operands |= floats.intersection(inputs)
            rounded |= floats.intersection(outputs)
    return {names[x] for x in rounded}, {names[x] for x in operands}
