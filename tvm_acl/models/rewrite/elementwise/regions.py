"""Which elementwise calls are computed together, in one pass over memory."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field

from tvm import relax

from tvm_acl.core.errors import ValidationError
from tvm_acl.models.rewrite.elementwise.formulas import NAMES, Formula, Read, formula_of, rounds
from tvm_acl.models.rewrite.flow import Expr, Flow, has_known_sizes, name_of, variables_in
from tvm_acl.ops.arithmetic.epilogue import MAX_STEPS

_MOST_CALLS = MAX_STEPS // 4
"""A call takes up to three steps, and the layer before may have some of its own."""


@dataclass(eq=False)
class Region:
    """Calls of one shape, of which only the last is read by anything else."""

    calls: dict[Expr, Formula]
    """The last comes first."""
    is_table: bool
    """Is its result an 8-bit function of one byte?"""
    sole_sources: list[Expr] = field(default_factory=list)
    """The other calls whose results nothing else reads, the latest first."""


class Regions:
    """Those of one dataflow block. A call joins a region if that region is its only reader."""

    def __init__(self, flow: Flow) -> None:
        self.ending_at: dict[Expr, Region] = {}
        self.declined: dict[Expr, str] = {}
        self._flow = flow
        self._formulas: dict[Expr, Formula] = {}
        self._bytes: dict[Expr, Expr] = {}
        """For a call that is a function of one 8-bit tensor, that tensor."""
        self._readers: dict[Expr, list[tuple[Region, Read] | None]] = collections.defaultdict(list)
        for binding in flow.bindings:
            self._learn(binding.value)
        for binding in reversed(flow.bindings):
            if not isinstance(binding.var, relax.DataflowVar):
                self._read_by_others([binding.var])
            if binding.value in self._readers:
                self._place(binding.value)

    def _learn(self, call: Expr) -> None:
        if name_of(call) not in NAMES or not has_known_sizes(call) or self._flow.is_fixed(call):
            return
        try:
            formula = self._formulas[call] = formula_of(self._flow, call)
        except ValidationError as reason:
            self.declined[call] = str(reason)
            return
        sources = {
            self._bytes.get(read.source, read.source if read.info.dtype.is_quantized else None)
            for read in formula.reads
        }
        if len(sources) == 1 and None not in sources:
            (self._bytes[call],) = sources

    def _place(self, call: Expr) -> None:
        readers = self._readers[call]
        regions = {reader and reader[0] for reader in readers}
        region = regions.pop() if len(regions) == 1 else None
        if (formula := self._formulas.get(call)) is None:
            if region:
                region.sole_sources.append(call)
            self._read_by_others(variables_in(call))
            return
        as_it_is = all(reader and reader[1].info == formula.dst for reader in readers)
        if not (region and as_it_is and _fits(region, call, formula)):
            is_table = formula.dst.dtype.is_quantized and call in self._bytes
            region = self.ending_at[call] = Region({}, is_table)
        region.calls[call] = formula
        for read in formula.reads:
            self._readers[read.source].append((region, read))

    def _read_by_others(self, variables: Iterable[Expr]) -> None:
        for variable in variables:
            self._readers[self._flow.value(variable)].append(None)


def _fits(region: Region, call: Expr, formula: Formula) -> bool:
    """8 bits are passed by only in a table: through F32, two passes in integers are faster."""
    last = next(iter(region.calls.values()))
    return (
        formula.dst.shape == last.dst.shape
        and len(region.calls) < _MOST_CALLS
        and (region.is_table if formula.dst.dtype.is_quantized else not rounds(call))
    )
