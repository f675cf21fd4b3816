"""Measures what an exchange, or a mask, did to everyone's work, and undoes what did not pay.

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

    def update(self, load: Load, worth: Floats, may_undo: bool) -> Bools:
        """`worth` is by thread and class. Returns the threads that rightly went back."""
        threads, kept = load.threads, np.exp(-load.threads.seconds / tuning.RETRY_S)
        self._ranks, self._stakes = threads.carry(self._ranks, 0), threads.carry(self._stakes, 0)
        noise = tuning.CHECK_SURE * 2**0.5 * load.estimates.noise
        loss = self._measure(load, noise, kept)
        # Going back must bring at least half of what it promised, or its credit is withdrawn.
        given = threads.carry(self._given, 0)
        confirmed: Bools = (given.sum(axis=1) > 0) & (-loss > self._promised / 2)
        self.credit = (threads.carry(self.credit, 0) - given * ~confirmed[:, None]) * kept
        self._given = np.zeros_like(given)
        self._stood_s = 0 if threads.moved.any() else self._stood_s + threads.seconds
        due = may_undo and self._stood_s >= tuning.CHECK_S
        due = due and bool(loss > np.linalg.norm(self._stakes * noise))
        if due and (back := (self._ranks != threads.rank) & threads.busy).any():
            believed, self._promised = worth + self.credit, loss
            gain = (believed[threads.here] - believed[threads.rows, self._ranks]) @ back
            self._given[back, self._ranks[back]] = max(loss + gain, 0) / back.sum()
            self.credit += self._given
        if due or not loss > 0:
            self._ranks, self._stakes = threads.rank, worth[threads.here] * threads.busy
            self._level[:] = 1
        return confirmed

    def _measure(self, load: Load, noise: Floats, kept: float) -> float:
        """How much less work is done than in the best placement; 0 if that cannot be known."""
        threads, estimates, speed = load.threads, load.estimates, load.estimates.speed
        rate, running, masked = threads.carry(self._before, np.nan).T
        self._before = np.array([estimates.rate, threads.running, load.masked]).T
        change, self._level = np.log(estimates.rate / rate), threads.carry(self._level, 1)
        # Only a program's own reports can show that a mask, on the same class, slows it.
        harm = threads.carry(self.mask_harm, 0)
        self.mask_harm = harm * kept
        if estimates.reported.any():
            toggled = estimates.reported & (masked != load.masked) & ~threads.moved
            toggled &= np.isfinite(change)
            lost = np.where(load.masked, -change, change)
            slowed = lost > np.maximum(noise / 2, tuning.MASK_HARM)
            self.mask_harm = np.where(toggled, slowed * (harm + 1), self.mask_harm)
        if stirred := threads.moved.any():  # where no work was counted, a longer queue still shows
            speedup = speed[threads.here] / speed[threads.rows, threads.rank_before]
            guessed = np.where(running > 0, speedup * threads.running / running, 1)
            self._level[:] *= np.where(np.isnan(change), guessed, np.exp(change))
        # A new load or phase makes the best placement a thing of the past.
        current = load.steady and (stirred or not (abs(change) > noise).any())
        return float(self._stakes @ (1 - self._level)) if current else 0.0
