"""A peer's way to run a case, and timing it as we time ourselves."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_BATCHES, _BATCH_SECONDS = 9, 0.02


class Contender(NamedTuple):
    enqueue: Callable[[], object]
    wait: Callable[[], object]
    result: Callable[[], np.ndarray]
    calls: int = 1
    """Those that one `enqueue` stands for."""

    def seconds(self) -> float:
        """For one call: the median over batches that are queued back to back."""
        self._batch(1)
        count = math.ceil(_BATCH_SECONDS * 3 / self._batch(3))
        return statistics.median(self._batch(count) for _ in range(_BATCHES)) / count / self.calls

    def _batch(self, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            self.enqueue()
        self.wait()
        return time.perf_counter() - start
