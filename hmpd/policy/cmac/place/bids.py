"""What each class would do for each thread, under today's load. Demand enters only here."""

from typing import NamedTuple

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.threads import Bools, Floats, Threads


class Bids(NamedTuple):
    """By thread and class."""

    rate: Floats  # the speed that it could have if it never slept
    speed: Floats  # as a share of the most that it could use
    usage: Floats  # the share of its seat that it would use
    bonus: Floats  # how much better than believed a move there could turn out


class Bidder:
    def __init__(self, exploration: float) -> None:
        self._optimism, self._untried_s = exploration * tuning.OPTIMISM, np.zeros(0)
        self._demand, self._demand_s, self._slept = np.zeros(0), np.zeros(0), np.zeros(0, bool)
        self._won: dict[int, float] = {}  # by uid: the share of the fastest class won by reports

    def collect(self, load: Load, bidding: Bools, contested: Bools) -> Bids:
        threads, estimates = load.threads, load.estimates
        distrusted = self._distrusted(threads, estimates.reported & bidding, bidding)
        rate = np.maximum(estimates.speed, distrusted[:, None]) * load.supply()
        demand = self._demands(threads, (estimates.speed * estimates.clock)[threads.here])[:, None]
        speed = np.minimum(rate / demand, 1)
        # The longer a phase has lasted, the longer an answer will pay.
        first = estimates.phase_s > threads.busy_s - threads.seconds / 2
        horizon_s = np.maximum(2 * estimates.phase_s, np.where(first, tuning.LONG_PHASE_S, 1))
        optimism = self._optimism * np.log(horizon_s)
        # How far one more move would shift the estimate: not far, if the readings are noisy.
        coarse = np.where(estimates.phase_s > tuning.LONG_PHASE_S, tuning.FINER_TRIALS, 1)[:, None]
        noise = coarse * tuning.TRIAL * estimates.noise[:, None]
        shift = estimates.stddev**2 / np.hypot(estimates.stddev, noise) - coarse * tuning.SETTLED
        slower = np.minimum(speed, speed[threads.here][:, None])
        slower *= slower < 1  # one that is satisfied on both classes has nothing to find
        bonus = (optimism * (contested & ~distrusted))[:, None] * slower * np.maximum(shift, 0)
        # A phase that keeps coming back is tried in the end, however unlikely a gain looks.
        waited_s = threads.carry(self._untried_s, 0) + threads.seconds * bonus.any(axis=1)
        self._untried_s = waited_s * ~threads.moved
        limit_s = np.where(load.classes > threads.rank[:, None], *tuning.UNTRIED_S)
        bonus *= 1 + (self._untried_s[:, None] / limit_s) ** 2
        return Bids(rate, speed, speed * demand / rate, bonus)

    def _demands(self, threads: Threads, speed: Floats) -> Floats:
        """The share of its best core that would satisfy each thread."""
        self._demand = demand = threads.carry(self._demand, 1)
        self._demand_s = age_s = threads.carry(self._demand_s, 0)
        slept, self._slept = threads.carry(self._slept, False), threads.busy & ~threads.saturated
        if (bounded := demand < 1).any() or slept.any():
            # One such interval is only a thread that woke or dozed off part of the way through.
            work, shown = threads.running * speed, self._slept & (slept | bounded)
            demand[(work * tuning.SATURATED > demand) | (age_s > tuning.DEMAND_S)] = 1
            self._demand = np.where(shown, np.maximum(work, 1e-3), demand)
            self._demand_s = ~shown * (age_s + threads.seconds)
        return self._demand

    def _distrusted(self, threads: Threads, reported: Bools, bidding: Bools) -> Bools:
        """Reports can lie, so what one user wins by them from others is bounded. Root is exempt."""
        kept = np.exp(-threads.seconds / tuning.REPORTS_MEMORY_S)
        # A user's record outlives the threads, or restarting them would wipe it.
        self._won = {uid: won * kept for uid, won in self._won.items() if won > 0.01}
        distrusted = np.zeros(len(reported), bool)
        if reported.any() and np.ptp((uids := np.array(threads.field["uid"]))[bidding]):
            fastest = bidding & (threads.rank == 0)
            for uid in set(uids[reported].tolist()) - {0}:
                theirs = reported & (uids == uid)
                seats = (theirs & fastest).sum() / max(fastest.sum(), 1)
                fair = theirs.sum() / bidding.sum()
                self._won[uid] = self._won.get(uid, fair) + (1 - kept) * seats
                distrusted |= theirs & (self._won[uid] > fair + tuning.REPORTS_SHARE)
        return distrusted
