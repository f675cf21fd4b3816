"""Tries every mapping whenever a thread's speed jumps, and keeps the best (Kumar et al., 2004)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Annotated

from hmpd import schema
from hmpd.config import Settings
from hmpd.model import Machine
from hmpd.policy.published.big_core import BigCorePolicy, Favoured, SeatCount, Step
from hmpd.policy.published.seats import Turn
from hmpd.schema import Between

Speeds = dict[int, float]


@dataclass(frozen=True)
class SamplingOptions:
    threads: SeatCount = 4
    threshold: Annotated[float, Between(0, 100)] = 0.5


class Sampling(BigCorePolicy):
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.options = schema.read(SamplingOptions, settings.learning.options, "learning.options")
        super().__init__(machine, settings, self.options.threads)
        self._trials: dict[Favoured, Speeds] | None = {}  # None once the best has been chosen
        self._last: Speeds = {}  # in the step before, or in the trial of the chosen mapping
        self._shape: tuple[int, ...] = ()
        self._just_moved = False

    def interrupt(self, turn: Turn) -> None:
        self._trials = {}

    def choose(self, step: Step) -> Favoured:
        current = tuple(sorted(self.favoured))
        if self._just_moved and step.stalled:  # that measured the switch, and not the mapping
            chosen = current
        else:
            speeds = {seat: step.work[seat] / step.elapsed_s for seat in self.seats.threads}
            chosen = self._next(current, speeds)
        self._just_moved = chosen != current
        return chosen

    def _next(self, current: Favoured, speeds: Speeds) -> Favoured:
        shape = len(current), *speeds
        if shape != self._shape or (self._trials is None and self._jumped(speeds)):
            self._trials = {}
        self._shape, self._last = shape, speeds
        if self._trials is None:
            return current
        self._trials[current] = speeds
        for mapping in combinations(speeds, len(current)):
            if mapping not in self._trials:
                return mapping
        best = _best(self._trials)
        self._last, self._trials = self._trials[best], None
        return best

    def _jumped(self, speeds: Speeds) -> bool:
        limit = self.options.threshold
        return any(abs(speeds[seat] - last) > limit * last for seat, last in self._last.items())


def _best(trials: dict[Favoured, Speeds]) -> Favoured:
    """By weighted speedup, against the most that each thread did in any trial."""
    seats = next(iter(trials.values()))
    top = {seat: max(speeds[seat] for speeds in trials.values()) or 1 for seat in seats}
    return max(trials, key=lambda mapping: sum(trials[mapping][s] / top[s] for s in seats))
