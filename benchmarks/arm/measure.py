"""One row for an aarch64 target."""

from benchmarks.arm.peers import costed, measure_peers
from benchmarks.case import OURS, Case, Result, Row, Settings
from benchmarks.layer import multiply_accumulates
from tvm_acl.core.dtypes import DataType
from tvm_acl.core.errors import require
from tvm_acl.core.target import Target
from tvm_acl.tuning.cycles import Core, core_for, model_module


def measure(case: Case, settings: Settings) -> Row:
    require(settings.threads == 1, "--threads is for the host: the model runs one thread")
    core = core_for(settings.target)
    outputs, profile = model_module(case.build(settings), case.inputs)
    fault = case.fault(outputs["dst"])
    return Row(
        case,
        "modelled cycles" if core.model else "instructions",
        {
            OURS: Result(reason=fault) if fault else costed(profile),
            **measure_peers(case, core, settings.reuse_peers),
        },
        arithmetic_bound(case, settings.target, core),
    )


def arithmetic_bound(case: Case, target: Target, core: Core) -> float | None:
    """The cycles that the core's widest multiply-accumulate needs, if nothing else takes any."""
    dtype = case.op.dst.dtype
    if dtype.is_float:
        width = 8 if dtype is DataType.F16 and "fullfp16" in target.features else 4
    else:
        width = 32 if "i8mm" in target.features else 16 if "dotprod" in target.features else 8
    products = multiply_accumulates(case)
    return products / (width * core.vector_pipes) if products and core.vector_pipes else None
