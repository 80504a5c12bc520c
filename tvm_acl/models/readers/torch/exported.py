"""The program of a `torch.export.ExportedProgram`."""

import torch
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.readers.torch.program import Argument, Body, Call, Input, Program, Ref

_STORED = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)
_UPDATES = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)


def read_exported(exported: torch.export.ExportedProgram) -> Program:
    program, signature = Program(_body(exported.graph_module)), exported.graph_signature
    tensors, by_attribute = {**exported.state_dict, **exported.constants}, {}
    placeholders = [x for x in exported.graph.nodes if x.op == "placeholder"]
    for node, spec in zip(placeholders, signature.input_specs, strict=True):
        if spec.kind in _STORED:
            by_attribute[spec.target] = node.name
            program.stored[node.name] = tensors[spec.target].detach().cpu()
        elif isinstance(spec.arg, ConstantArgument):
            program.stored[node.name] = spec.arg.value
        elif spec.kind is InputKind.USER_INPUT and isinstance(spec.arg, TensorArgument):
            example = node.meta["val"]
            shape = [x if isinstance(x, int) else str(x) for x in example.shape]
            program.inputs[node.name] = Input(shape, example.dtype)
        else:
            raise ValidationError(f"its input {node.name!r} is not a tensor")

    for position, spec in enumerate(signature.output_specs):
        result = program.body.result[position]
        if spec.kind in _UPDATES:
            program.updates[by_attribute[spec.target]] = position
        elif spec.kind is OutputKind.USER_OUTPUT and result is not None:
            name = result.name if isinstance(result, Ref) else f"output_{position}"
            program.outputs.append((name, position))
    for symbol, bounds in exported.range_constraints.items():
        program.ranges[str(symbol)] = float(bounds.lower), float(bounds.upper)
    return program


def _body(module: torch.fx.GraphModule) -> Body:
    def argument(given: Argument) -> Argument:
        return torch.fx.node.map_arg(given, operand)

    def operand(node: torch.fx.Node) -> Ref | Body:
        return _body(module.get_submodule(node.target)) if node.op == "get_attr" else Ref(node.name)

    nodes = list(module.graph.nodes)
    calls = [
        Call(x.name, _target(x.target), argument(x.args), argument(x.kwargs))
        for x in nodes
        if x.op.startswith("call")
    ]
    inputs = [x.name for x in nodes if x.op == "placeholder"]
    return Body(inputs, calls, argument(module.graph.output_node().args[0]))


def _target(function: Argument) -> str:
    if isinstance(function, torch._ops.OpOverload | str):
        return str(function)
    return f"{function.__module__}.{function.__name__}".removeprefix("torch.ops.").removeprefix("_")
