"""Five hashed CMAC tables of action values, coarse to fine, with a precision beside each weight."""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.threads import Floats, Ints
from hmpd.ports import Arrays

NAMES = ("class", "counters", "program", "phase", "thread")
PROGRAM = NAMES.index("program")  # the first table that no other program shares
PHASE = NAMES.index("phase")  # the first whose weights include the trend
VARIANCE = np.square(tuning.TABLE_SPREAD)
FINER = VARIANCE.sum() - VARIANCE.cumsum()  # what a table's entry cannot tell apart

_ACTION_STRIDE = 0x1E3779B97F4A7C1  # odd, so that each of a state's actions has its own slot
_STARTS = tuning.TABLE_SIZE * np.arange(len(NAMES))


class Tables:
    """A state is a key for each table, along an array's last axis. Entries do not fade."""

    def __init__(self, saved: Arrays) -> None:
        self._keys = saved["keys"].ravel()  # a colliding key reads as unknown, not as a lesson
        self._weights, self._precisions = saved["weights"].ravel(), saved["precisions"].ravel()
        self._stamps = saved["stamps"].ravel()  # the clock when each was last trained
        self._clock = saved["clock"]  # seconds of learning, over all runs
        self._restored_at = int(self._clock[0])
        self.saved_variance = tuning.SAVED_STDDEV[1] ** 2  # added to entries from an earlier run

    def estimate(
        self, states: Ints, actions: Ints, prior: Floats, trend: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Q, its variance, and the share of it that rests on an earlier run.

        Each table corrects those before it, as far as its entry's precision warrants.
        """
        keys, slots = _locate(states, actions)
        precisions = self._precisions[slots] * (self._keys[slots] == keys)
        weights, old = self._weights[slots], self._stamps[slots] <= self._restored_at
        mean, variance, saved = prior, np.zeros(()), np.zeros(())
        for table in range(len(NAMES)):
            if table == PHASE:
                mean = mean + trend
            variance = variance + VARIANCE[table]
            kept = 1 / (1 + variance * precisions[..., table])
            mean = weights[..., table] + kept * (mean - weights[..., table])
            saved = old[..., table] + kept * (saved - old[..., table])
            variance = variance * kept
        return mean, variance, saved

    def train(self, states: Ints, actions: Ints, new: Floats, old: Floats, loosen: Floats) -> None:
        """Replace the lessons `old` by `new`, each a precision and a target for every table.

        A weight is the mean of its targets by precision, so its learning rate is the Kalman gain.
        `loosen` is variance to add first to the program's own entries.
        """
        keys, slots = _locate(states, actions)
        known = self._precisions[slots] * (self._keys[slots] == keys)
        lately = self._clock - self._stamps[slots] < tuning.PROTECTED_S
        taken = (known == 0) & (self._precisions[slots] > 0) & lately
        chosen = (states != 0) & ~(taken & (states[:, :1] == 0))
        variance = self.saved_variance * (self._stamps[slots] <= self._restored_at)
        variance[:, PROGRAM:] += loosen[:, None]
        known = known / (1 + known * variance)
        weights, undone = self._weights[slots], np.minimum(old[:, 0], known)
        step = new[:, 0] * (new[:, 1] - weights) - undone * (old[:, 1] - weights)
        slots = slots[chosen]
        self._keys[slots], self._stamps[slots] = keys[chosen], self._clock
        self._precisions[slots] = known[chosen]
        np.add.at(self._precisions, slots, (new[:, 0] - undone)[chosen].astype(np.float32))
        self._precisions[slots] = total = np.maximum(self._precisions[slots], new[:, 0][chosen])
        np.add.at(self._weights, slots, (step[chosen] / total).astype(np.float32))
        largest = tuning.LARGEST_WEIGHT
        self._weights[slots] = self._weights[slots].clip(-largest, largest)

    def judge_saved(self, excess: Floats) -> None:
        """Trust an earlier run's entries as far as their squared errors prove to be as expected."""
        least, _, most = (stddev**2 for stddev in tuning.SAVED_STDDEV)
        for each in excess.tolist():
            variance = self.saved_variance + (each - self.saved_variance) * tuning.SAVED_RATE
            self.saved_variance = min(max(variance, least), most)


def _locate(states: Ints, actions: Ints) -> tuple[Ints, Ints]:
    keys = states + actions[..., None] * _ACTION_STRIDE
    return keys, (keys & tuning.TABLE_SIZE - 1) + _STARTS
