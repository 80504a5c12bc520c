"""Timing several functions against each other."""

import math
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

SAMPLE_SECONDS = 0.002
TOTAL_SECONDS = 1.0
FEWEST_ROUNDS = 7
SPIN_SECONDS = 0.1
"""How long a runtime's idle threads may go on spinning."""

Key = TypeVar("Key")


def seconds_per_call(
    functions: Mapping[Key, Callable[[], object]], pause: float = 0
) -> dict[Key, float]:
    """Each function's best sample. They take turns, so that they all meet the same machine.

    A `pause` before each turn lets the last function's threads stop spinning.
    """
    calls = {key: math.ceil(SAMPLE_SECONDS / _sample(run, 1)) for key, run in functions.items()}
    best = dict.fromkeys(functions, math.inf)
    deadline, rounds = time.perf_counter() + TOTAL_SECONDS, 0
    while functions and (rounds < FEWEST_ROUNDS or time.perf_counter() < deadline):
        for key, run in functions.items():
            time.sleep(pause)
            best[key] = min(best[key], _sample(run, calls[key]))
        rounds += 1
    return best


def _sample(run: Callable[[], object], calls: int) -> float:
    run()  # to refill the caches and wake the threads
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls
