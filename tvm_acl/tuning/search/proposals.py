"""Which point of a space to try next."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Mapping

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.trial import TrialState

from tvm_acl.tuning.search.space import KnobSpace, Point

_GUESSES = 8
"""In a large space, the likeliest points come first, to give Optuna something to learn from."""
_DRAWS = 12
"""Optuna may propose a point again and again. After so many, the likeliest new one is taken."""


class Proposer:
    """A space that the trials can cover is enumerated. A larger one is left to Optuna's TPE."""

    def __init__(self, space: KnobSpace, trials: int, seed: int = 0) -> None:
        self._names = list(space.axes)
        self._guesses = space.likeliest_first()
        self._is_small = space.size <= trials
        self._distributions = {
            name: CategoricalDistribution(range(len(values))) for name, values in space.axes.items()
        }
        self._taken: set[Point] = set()
        with _quietly():
            sampler = optuna.samplers.TPESampler(n_startup_trials=0, multivariate=True, seed=seed)
            self._study = optuna.create_study(sampler=sampler)

    def propose(self) -> Point | None:
        """A point that has been neither proposed nor told of; None once there are no more."""
        draws = 0 if self._is_small or len(self._taken) < _GUESSES else _DRAWS
        for point in itertools.chain((self._draw() for _ in range(draws)), self._guesses):
            if point not in self._taken:
                self._taken.add(point)
                return point
        return None

    def tell(self, point: Point, score: float) -> None:
        """Lower is better, and infinity is a failure."""
        self._taken.add(point)
        ranks = dict(zip(self._names, point, strict=True))
        self._study.add_trial(
            optuna.create_trial(params=ranks, distributions=self._distributions, value=score)
        )

    def _draw(self) -> Point:
        """The study learns only from `tell`, so a resumed search is like one that never stopped."""
        with _quietly():
            trial = self._study.ask(self._distributions)
            ranks: Mapping[str, int] = trial.params
            self._study.tell(trial, state=TrialState.FAIL)
        return tuple(ranks[name] for name in self._names)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
