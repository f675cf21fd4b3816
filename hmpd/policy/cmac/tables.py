"""Five hashed tables of action values, from coarse to fine, with a precision beside each weight."""

from collections.abc import Iterator, Sequence
from math import copysign
from typing import NamedTuple

import numpy as np

from hmpd.ports import Arrays

NAMES = ("class", "counters", "program", "phase", "thread")
PROGRAM = NAMES.index("program")  # the first table that no other program shares
PHASE = NAMES.index("phase")
SIZE = 1 << 14
SPREAD = (0.05, 0.05, 0.12, 0.11, 0.04)
"""By table, how far values stray from the entry above them, as deviations of log speed."""
DRIFT = 4e-6  # variance that a weight gains in each interval, so that old lessons get checked
FRESH = 3600  # intervals for which an entry is safe from being evicted by reports
LARGEST_WEIGHT = 10.0

State = Sequence[int]
"""A key for each table. 0 leaves that table out."""

_ACTION_STRIDE = 0x1E3779B97F4A7C1  # odd, so each of a state's actions has its own slot
_VARIANCE = tuple(spread**2 for spread in SPREAD)
_FINER = tuple(sum(_VARIANCE[table + 1 :]) for table in range(len(NAMES)))


class Lesson(NamedTuple):
    """One update of the tables, kept so that it can be revised as a stay lengthens."""

    state: State
    action: int
    target: float
    variance: float
    trend: float  # the part of the target that only the tables of single phases are taught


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
        self._rows = [
            tuple(array[table].data for array in self._arrays.values())
            for table in range(len(NAMES))
        ]
        self.clock = 0  # intervals seen, over all runs
        self.restored_at = 0
        self.doubt = 0.0  # variance added to every entry from an earlier run

    def estimate(
        self, state: State, action: int, prior: float, trend: float
    ) -> tuple[float, float]:
        """Q and its variance: the sum of each table's correction to those before it."""
        mean, variance, step = prior, 0.0, action * _ACTION_STRIDE
        for table, (keys, weights, precisions, stamps) in enumerate(self._rows):
            variance += _VARIANCE[table]
            if table == PHASE:
                mean += trend
            slot = (key := state[table] + step) % SIZE
            if keys[slot] == key and (precision := precisions[slot]):
                gain = variance / (variance + 1 / precision + self._staleness(stamps[slot]))
                mean += gain * (weights[slot] - mean)
                variance *= 1 - gain
        return mean, variance

    def train(self, lesson: Lesson, trusted: bool) -> None:
        """Step each weight toward the target, by the Kalman gain in place of a learning rate."""
        state, action, target, variance, trend = lesson
        clock, step = self.clock, action * _ACTION_STRIDE
        targets = _bounded(target - trend), _bounded(target)
        for table, (keys, weights, precisions, stamps) in enumerate(self._rows):
            if not state[table]:
                continue
            slot = (key := state[table] + step) % SIZE
            known = precisions[slot]
            if keys[slot] != key:
                if known and not trusted and clock - stamps[slot] < FRESH:
                    continue
                keys[slot], known = key, 0.0
            elif known and stamps[slot] != clock:
                known = 1 / (1 / known + self._staleness(stamps[slot]))
            added = 1 / (variance + _FINER[table])
            weights[slot] += (targets[table >= PHASE] - weights[slot]) * added / (known + added)
            precisions[slot], stamps[slot] = known + added, clock

    def retract(self, lesson: Lesson) -> None:
        """Undo a recent `train`, so that a better measurement of the same move can replace it."""
        state, action, target, variance, trend = lesson
        targets = target - trend, target
        step = action * _ACTION_STRIDE
        for table, (keys, weights, precisions, _) in enumerate(self._rows):
            slot = (key := state[table] + step) % SIZE
            if keys[slot] == key:
                added = 1 / (variance + _FINER[table])
                if (left := precisions[slot] - added) > 0.02 * added:
                    weight = weights[slot]
                    weights[slot] = _bounded(
                        weight - (targets[table >= PHASE] - weight) * added / left
                    )
                    precisions[slot] = left
                else:
                    precisions[slot] = 0

    def loosen(self, state: State, action: int, variance: float) -> None:
        """Trust the program's own entries less."""
        for table, slot in self._own_entries(state, action):
            precisions = self._rows[table][2]
            precisions[slot] = 1 / (1 / precisions[slot] + variance)

    def last_trained(self, state: State, action: int) -> int:
        """The latest clock at which one of the program's own entries was trained; 0 for never."""
        entries = self._own_entries(state, action)
        return max([self._rows[table][3][slot] for table, slot in entries], default=0)

    def knows_phase(self, state: State, action: int) -> bool:
        return any(table >= PHASE for table, _ in self._own_entries(state, action))

    def _own_entries(self, state: State, action: int) -> Iterator[tuple[int, int]]:
        for table in range(PROGRAM, len(NAMES)):
            keys, _, precisions, _ = self._rows[table]
            slot = (key := state[table] + action * _ACTION_STRIDE) % SIZE
            if keys[slot] == key and precisions[slot]:
                yield table, slot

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


def _bounded(weight: float) -> float:
    return weight if abs(weight) < LARGEST_WEIGHT else copysign(LARGEST_WEIGHT, weight)
