"""Names for step functions."""

import collections
import re

import tvm_ffi
from tvm import tirx


class Symbols:
    """Equal functions get one symbol, and so are compiled once."""

    def __init__(self, prefix: str) -> None:
        self.functions: dict[str, tirx.PrimFunc] = {}
        self._prefix = prefix
        self._by_hash: dict[int, list[str]] = collections.defaultdict(list)

    def of(self, function: tirx.PrimFunc, label: str) -> str:
        """A new symbol ends in `label`."""
        alike = self._by_hash[tvm_ffi.structural_hash(function)]
        for symbol in alike:
            if tvm_ffi.structural_equal(function, self.functions[symbol]):
                return symbol
        symbol = f"{self._prefix}_{len(self.functions)}_{re.sub(r'[^A-Za-z0-9]', '_', label)}"
        self.functions[symbol] = function
        alike.append(symbol)
        return symbol
