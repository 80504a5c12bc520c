"""What a candidate cost, and whether that beats the default."""

from dataclasses import dataclass
from typing import NamedTuple

MEASURED_TIE = 0.02
MODELLED_TIE = 0.05
"""A smaller gain than these is none. The model sees no caches, hence its wider margin."""
_ROUNDS_TO_WIN = 0.75
"""Of `FINAL`'s 20. An equal would win as many once in 50 times, and must then clear the margin."""


class Effort(NamedTuple):
    """How long to time a candidate."""

    loads: int
    """Each puts the code and its buffers at other addresses, which can matter by itself."""
    rounds: int
    """For each load. In a round, the candidate and the default take one turn each."""


TRIAL, HEAT, FINAL = Effort(1, 6), Effort(3, 6), Effort(4, 5)


@dataclass(frozen=True)
class Reading:
    costs: tuple[float, ...]
    """One for each round."""
    default_costs: tuple[float, ...] = ()
    """In the same rounds."""
    device: str | None = None

    @property
    def cost(self) -> float:
        """The least, since whatever disturbs a run makes it slower."""
        return min(self.costs)

    @property
    def default_cost(self) -> float | None:
        return min(self.default_costs, default=None)

    @property
    def ratio(self) -> float:
        return self.cost / min(self.default_costs)

    @property
    def wins_beyond_noise(self) -> bool:
        won = sum(x < y for x, y in zip(self.costs, self.default_costs, strict=True))
        return won >= _ROUNDS_TO_WIN * len(self.costs) and self.ratio < 1 - MEASURED_TIE
