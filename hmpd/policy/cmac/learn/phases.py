"""Each thread's present phase: its mean reading on every class that it has run on since."""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.learn.features import state_keys
from hmpd.policy.cmac.learn.tables import NAMES
from hmpd.policy.cmac.threads import Bools, Floats, Ints, Threads


class Phases:
    """Readings are compared only within a class, since miss ratios differ between classes."""

    def __init__(self, classes: int) -> None:
        self.rank, self.unit = np.zeros(0, np.int64), np.zeros(0, np.int64)  # of the last reading
        self.stay = np.zeros(0, np.int64)  # readings since it came to that class or this phase
        self.age_s, self.noise, self._readings = np.zeros(0), np.zeros((0, 3)), np.zeros(0)
        # By thread and class.
        self.mean, self.count = np.zeros((0, classes, 3)), np.zeros((0, classes))
        self.states = np.zeros((0, classes, len(NAMES)), np.int64)
        self.blended = np.zeros((0, classes), bool)  # its one reading may straddle two phases
        self._sibling_load = np.zeros((0, classes))
        # By thread, class and action.
        self.taught = np.zeros((0, classes, classes, 2, len(NAMES)))  # so that it can be revised
        self._shift = np.zeros((0, classes, classes, 2))  # in log branch misses: a mean, a count

    def follow(self, threads: Threads) -> None:
        blanks = {"mean": np.nan, "noise": tuning.FIRST_NOISE}
        for name, values in vars(self).items():
            setattr(self, name, threads.carry(values, blanks.get(name, 0)))

    def compare(self, threads: Threads, features: Floats, unit: Ints) -> Bools:
        """Which readings are of another phase. Also learns how noisy each thread is."""
        count = self.count[threads.here][:, None]
        # A reading strays further from a short mean than from the truth, and more if it is short.
        weight = np.sqrt(count / (count + 1) * min(threads.seconds, 1))
        deviation = abs(features - self.mean[threads.here]) * weight
        limit = tuning.PHASE_CHANGE * (self.noise + tuning.LEAST_NOISE)
        limit = np.maximum(limit, tuning.LEAST_CHANGE)
        self._readings = np.minimum(self._readings + (deviation[:, 0] >= 0), tuning.MEMORY)
        # 1.25 turns a mean absolute deviation into a standard one. The first guess counts thrice.
        step = (1.25 * np.minimum(deviation, limit) - self.noise) / (self._readings[:, None] + 3)
        np.add(self.noise, step, out=self.noise, where=deviation >= 0)
        other_unit = (unit != self.unit) & (self.stay > 0) & np.isfinite(features[:, 0])
        changed: Bools = (deviation > limit).any(axis=1) | other_unit
        return changed

    def end(self, rows: Bools) -> None:
        self.mean[rows] = np.nan
        self.count[rows] = self.stay[rows] = self.age_s[rows] = self.taught[rows] = 0

    def add(self, threads: Threads, features: Floats, unit: Ints, blended: Bools) -> None:
        self.age_s += threads.seconds * threads.busy
        (rows,) = np.isfinite(features[:, 0]).nonzero()
        here, features = (rows, threads.rank[rows]), features[rows]
        self.stay[rows] = 1 + self.stay[rows] * (self.rank[rows] == here[1])
        self.rank[rows], self.unit[rows] = here[1], unit[rows]
        self.count[here] = count = np.minimum(self.count[here] + 1, tuning.MEMORY)
        mean = self.mean[here]
        step = (features - mean) / count[:, None]
        self.mean[here] = np.where(np.isnan(step), np.fmax(mean, features), mean + step)
        self.blended[here], self._sibling_load[here] = blended[rows], threads.sibling_load[rows]
        for row in rows[count == 1].tolist():
            name, rank = threads.names[row], self.rank.item(row)
            twin = threads.names[:row].count(name)
            state = rank, unit.item(row), threads.saturated.item(row), self.mean[row, rank].tolist()
            self.states[row, rank] = state_keys(name, twin, *state)

    def reward(self, rows: Ints, ranks: Ints, actions: Ints, first: Bools) -> tuple[Floats, Floats]:
        """The change in log speed from one class to another, and its variance."""
        before, after = (rows, ranks), (rows, actions)
        speed, _, shift = (self.mean[after] - self.mean[before]).T
        variance = self.noise[rows, 0] ** 2 * (1 / self.count[before] + 1 / self.count[after])
        variance += tuning.BLEND**2 * (self.blended[before] | self.blended[after])
        siblings = tuning.SIBLING_STDDEV * (self._sibling_load[before] - self._sibling_load[after])
        # Branch misses that shift unlike in the thread's earlier moves hint at another phase.
        # Cache misses would not, since they depend on the neighbours.
        usual, moves = self._shift[rows, ranks, actions].T
        beyond = np.where(np.isnan(shift), 0, shift - usual)
        self._shift[rows, ranks, actions] += (first * [beyond / (moves + 1), first]).T
        mismatch = (abs(beyond) - tuning.MISS_SLACK).clip(0, 2 * tuning.BLEND) * (moves > 0)
        return speed, variance + siblings**2 + mismatch**2 + 2 * tuning.LEAST_NOISE**2
