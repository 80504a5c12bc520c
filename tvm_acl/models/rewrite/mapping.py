"""From a Relax module to one that calls our layers wherever it can."""

import functools
from collections.abc import Callable

import numpy as np
import tvm
from tvm import relax

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.rewrite import canonical, fusion, integers, operators
from tvm_acl.models.rewrite.constants import permutation
from tvm_acl.models.rewrite.flow import Expr, Flow, dtype_of, name_of, rewrite, shape_of
from tvm_acl.models.rewrite.layer import Layer, Layers


def map_to_layers(module: tvm.IRModule, fast_math: bool) -> tuple[tvm.IRModule, Layers]:
    """The other calls are left as Relax's operators."""
    layers = Layers(fast_math)
    passes = relax.transform
    module = passes.CanonicalizeBindings()(passes.ConvertToDataflow(1)(module))
    module = passes.EliminateCommonSubexpr()(rewrite(module, canonical.RULES))
    module = passes.CanonicalizeBindings()(module)
    names = (*fusion.FUSERS, *operators.MAKERS, "quantize")
    module = rewrite(module, dict.fromkeys(names, functools.partial(_onto_layer, layers)))
    return rewrite(module, {"permute_dims": functools.partial(_transposition, layers)}), layers


def _onto_layer(layers: Layers, flow: Flow, call: Expr) -> Expr | None:
    """Fuse the call into the layer before it, or else begin a layer with it."""
    name, layer = name_of(call), None
    if flow.is_fixed(call):
        return None
    if name == "quantize":
        layer = _attempt(integers.integer_layer, flow, layers, call)
        return layers.call(layer, call) if layer else _attempt(integers.unconverted, flow, call)
    if name in fusion.CLAMPS and _clamps_nothing(flow, call):
        return call.args[0]
    if name in fusion.FUSERS:
        layer = _attempt(fusion.FUSERS[name], flow, layers, call)
    if layer is None and name in operators.MAKERS:
        layer = _attempt(operators.MAKERS[name], flow, call)
        layer = layer and fusion.with_input_absorbed(flow, layer)
    return layer and layers.call(layer, call)


def _transposition(layers: Layers, flow: Flow, call: Expr) -> Expr | None:
    """These come last, as the rules for layers look through them."""
    moved = [axis for axis in permutation(call) if shape_of(call.args[0])[axis] > 1]
    if moved == sorted(moved):
        return relax.op.reshape(call.args[0], shape_of(call))
    layer: Layer | None = None
    if not flow.is_fixed(call):
        layer = _attempt(operators.change_of_layout, flow, call)
    return layer and layers.call(layer, call)


def _clamps_nothing(flow: Flow, call: Expr) -> bool:
    bounds, dtype = fusion.clamp_of(flow, call), dtype_of(call)
    if bounds is None or dtype not in operators.QUANTIZED:
        return False
    return bool(bounds[0] <= np.iinfo(dtype).min and bounds[1] >= np.iinfo(dtype).max)


def _attempt(rule: Callable[..., Expr], *arguments: object) -> Expr | None:
    """What an operator refuses is left to TVM."""
    try:
        return rule(*arguments)
    except ValidationError:
        return None
