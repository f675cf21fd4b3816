"""Five hashed tables of action values, from coarse to fine, with a precision beside each weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmpd.ports import Arrays

NAMES = ("class", "counters", "program", "phase", "thread")
SIZE = 1 << 14
SPREAD = (0.10, 0.08, 0.13, 0.17, 0.04)
"""By table, how far values stray from the entry above them, as deviations of log speed."""
DRIFT = 4e-6  # variance that a weight gains in each interval, so that old lessons get checked
FRESH = 3600  # intervals for which an entry is safe from being evicted by reports
LARGEST_WEIGHT = 10.0

Cells = Sequence[int]
"""A state and action's key in each table. 0 leaves that table out."""

_VARIANCE = tuple(spread**2 for spread in SPREAD)
_FINER = tuple(sum(_VARIANCE[table + 1 :]) for table in range(len(NAMES)))


class Belief(NamedTuple):
    mean: float
    variance: float


class Tables:
    def __init__(self) -> None:
        shape = len(NAMES), SIZE
        self._arrays: Arrays = {
            "keys": np.zeros(shape, np.int64),  # a colliding key reads as unknown, not as a lesson
            "weights": np.zeros(shape, np.float32),
            "precisions": np.zeros(shape, np.float32),
            "stamps": np.zeros(shape, np.int64),  # the clock when each was last trained
        }
        # Single entries are read three times as fast through a memoryview.
        self._rows = [[array[table].data for array in self._arrays.values()] for table in range(5)]
        self.clock = 0  # intervals seen, over all runs
        self.restored_at = 0
        self.doubt = 0.0  # variance added to every entry from an earlier run

    def estimate(self, cells: Cells, prior: float) -> Belief:
        """Sum each table's correction to those before it, weighted by which is the surer."""
        mean, variance = prior, 0.0
        for key, spread, row in zip(cells, _VARIANCE, self._rows, strict=True):
            keys, weights, precisions, stamps = row
            variance += spread
            slot = key % SIZE
            if keys[slot] == key and (precision := precisions[slot]):
                gain = variance / (variance + 1 / precision + self._staleness(stamps[slot]))
                mean += gain * (weights[slot] - mean)
                variance *= 1 - gain
        return Belief(mean, variance)

    def train(self, cells: Cells, target: float, variance: float, trusted: bool) -> None:
        """Step each weight toward the target, by the Kalman gain in place of a learning rate."""
        for key, finer, row in zip(cells, _FINER, self._rows, strict=True):
            keys, weights, precisions, stamps = row
            slot = key % SIZE
            known = precisions[slot]
            if not key or (
                known and keys[slot] != key and not trusted and self.clock - stamps[slot] < FRESH
            ):
                continue
            if known:
                known = 1 / (1 / known + self._staleness(stamps[slot])) if keys[slot] == key else 0
            added = 1 / (variance + finer)
            weights[slot] += (target - weights[slot]) * added / (known + added)
            keys[slot], precisions[slot], stamps[slot] = key, known + added, self.clock

    def retract(self, cells: Cells, target: float, variance: float) -> None:
        """Undo a recent `train`, so that a better measurement of the same move can replace it."""
        for key, finer, row in zip(cells, _FINER, self._rows, strict=True):
            keys, weights, precisions, _ = row
            if key and keys[slot := key % SIZE] == key:
                added = 1 / (variance + finer)
                if (left := precisions[slot] - added) > 0.02 * added:
                    weight = weights[slot] - (target - weights[slot]) * added / left
                    weights[slot] = max(-LARGEST_WEIGHT, min(weight, LARGEST_WEIGHT))
                    precisions[slot] = left
                else:
                    precisions[slot] = 0

    def loosen(self, cells: Cells, variance: float) -> None:
        """Trust these entries less."""
        for key, (keys, _, precisions, _) in zip(cells, self._rows, strict=True):
            if keys[slot := key % SIZE] == key and precisions[slot]:
                precisions[slot] = 1 / (1 / precisions[slot] + variance)

    def last_trained(self, cells: Cells) -> int | None:
        """The latest clock at which one of these cells was trained."""
        stamps = [
            stamps[key % SIZE]
            for key, (keys, _, precisions, stamps) in zip(cells, self._rows, strict=True)
            if keys[key % SIZE] == key and precisions[key % SIZE]
        ]
        return max(stamps, default=None)

    def use(self) -> dict[str, float]:
        shares = (self._arrays["precisions"] > 0).mean(axis=1).tolist()
        return dict(zip(NAMES, shares, strict=True))

    def save(self) -> Arrays:
        clock = np.array([self.clock], np.int64)
        return {name: array.copy() for name, array in self._arrays.items()} | {"clock": clock}

    def restore(self, model: Arrays) -> None:
        (clock,) = model["clock"].tolist()
        limits = {
            "clock": (0, 2**53),
            "weights": (-LARGEST_WEIGHT, LARGEST_WEIGHT),
            "precisions": (0, 1e12),
            "stamps": (0, clock),
        }
        for name, (low, high) in limits.items():
            if not (low <= model[name].min() and model[name].max() <= high):
                raise ValueError(f"its {name} are not all between {low:g} and {high:g}")
        for name, array in self._arrays.items():
            array[:] = model[name]
        self.clock = self.restored_at = clock

    def _staleness(self, stamp: int) -> float:
        return DRIFT * (self.clock - stamp) + (self.doubt if stamp <= self.restored_at else 0)
