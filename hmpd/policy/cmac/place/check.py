"""The one general check: what did an exchange, or a mask, really do to everyone's work?

Every exchange predicts a gain. The check adds up what exchanges did to each thread, bystanders too,
and remembers the best placement. If the one that the bids settle on does less work, it credits the
best with the difference, and so the next assignment goes back. That is checked in turn.
"""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.threads import Bools, Floats


class Check:
    def __init__(self, classes: int) -> None:
        self.credit = np.zeros((0, classes))  # by thread and class, added to its worth
        self._given = self.credit  # the part of that which has yet to prove itself
        self.mask_harm = np.zeros(0)  # times in a row that it did less with a mask than without
        self._before = np.zeros((0, 3))  # by thread: rate, time on a CPU, and whether masked
        # By thread: its class and worth in the best placement, and its work now against then.
        self._ranks, self._stakes, self._level = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        self._stood_s = self._promised = 0.0

    def update(self, load: Load, worth: Floats, wanted: bool) -> Bools:
        """`worth` is by thread and class. Returns the threads that rightly went back."""
        threads, estimates, moved = load.threads, load.estimates, load.threads.moved
        kept, stirred = np.exp(-threads.seconds / tuning.RETRY_S), moved.any()
        rate, running, masked = threads.carry(self._before, np.nan).T
        self._before = np.array([estimates.rate, threads.running, load.masked]).T
        ratio, noise = estimates.rate / rate, tuning.CHECK_SURE * 2**0.5 * estimates.noise
        changed = abs(np.log(ratio)) > noise
        # Only a program's own reports can show that a mask, on the same class, slows it.
        toggled = estimates.reported & (masked != load.masked) & ~moved & (ratio > 0)
        harm, lost = threads.carry(self.mask_harm, 0), np.log(ratio) * (1 - 2 * load.masked)
        slowed = lost > np.maximum(noise / 2, tuning.MASK_HARM)
        self.mask_harm = np.where(toggled, slowed * (harm + 1), harm * kept)

        self.credit, self._level = (
            threads.carry(self.credit, 0) * kept,
            threads.carry(self._level, 1),
        )
        self._ranks, self._stakes = threads.carry(self._ranks, 0), threads.carry(self._stakes, 0)
        self._stood_s = 0 if stirred else self._stood_s + threads.seconds
        if stirred:  # where no work was counted, a longer queue still shows
            speeds = (
                estimates.speed[threads.here] / estimates.speed[threads.rows, threads.rank_before]
            )
            guessed = np.where(running > 0, speeds * threads.running / running, 1)
            self._level *= np.where(ratio > 0, ratio, guessed)
        # A new load or phase makes the best placement a thing of the past.
        loss = self._stakes @ (1 - self._level) * (load.steady and (stirred or not changed.any()))
        # Going back must bring at least half of what it promised, or its credit is withdrawn.
        given, self._given = threads.carry(self._given, 0), np.zeros_like(self.credit)
        confirmed: Bools = given.any(axis=1) & (-loss > self._promised / 2)
        self.credit += (confirmed[:, None] - 1) * given * kept
        sure = loss > np.linalg.norm(self._stakes * noise)
        due = wanted and sure and self._stood_s >= tuning.CHECK_S
        if due and (back := (self._ranks != threads.rank) & threads.busy).any():
            believed, self._promised = worth + self.credit, loss
            gain = (believed[threads.here] - believed[threads.rows, self._ranks]) @ back
            self._given[back, self._ranks[back]] = max(loss + gain, 0) / back.sum()
            self.credit += self._given
        if due or not loss > 0:
            self._ranks, self._stakes = threads.rank, worth[threads.here] * threads.busy
            self._level[:] = 1
        return confirmed
