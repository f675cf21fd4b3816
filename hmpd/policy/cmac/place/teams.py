"""Threads that may wait for each other bid as one: for a pace, which each of them must sustain."""

from collections.abc import Callable

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.bids import Bids
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.threads import Bools, Floats, Ints

Solve = Callable[[Floats], tuple[Ints, float]]
"""From each thread's value on each class, to their new classes and the sum of their values."""


class Teams:
    def __init__(self, load: Load) -> None:
        self._load, self._turn = load, 0

    def place(self, bids: Bids, claim: Floats, offers: Floats, solve: Solve) -> Ints:
        """Every team keeps its pace, and each in turn tries that of all members on each class."""
        threads, estimates = self._load.threads, self._load.estimates
        if not threads.any_peers:
            self.together, self.too_many = np.zeros_like(threads.busy), np.zeros_like(threads.rank)
            return solve(offers)[0]
        odds, sleepless = estimates.coupling, threads.saturated
        workers = threads.count(sleepless) * sleepless
        self._spinning = (workers > 1) & (odds > tuning.POOL)
        self.too_many = workers * (self._spinning & (workers > self._load.cores[0]))
        member = threads.busy & (threads.count(threads.busy) > 1) & (threads.count(sleepless) > 0)
        ahead = member & (threads.rank < threads.most(threads.rank, sleepless))
        self._parted = threads.count(ahead) > 0
        # Only parting them can show that they are a pool. If not, the next interval undoes it.
        on_trial = ~self._parted & (odds < tuning.TEAM) & (threads.count(estimates.measured) > 1)
        self.together = member & (odds > tuning.POOL) & ~on_trial
        processes, trials = np.unique(threads.process[self.together]), []
        self._turn += 1
        for number, process in enumerate(processes):
            (rows,) = (self.together & (threads.process == process)).nonzero()
            # In case they are a pool, they keep the seats that one would. Only priority wins more.
            own = offers[rows] - claim[rows, None] * bids.bonus[rows]
            if not self._load.outranks[rows].any():
                here = own[np.arange(len(rows)), threads.rank[rows], None]
                own = np.minimum(own, here) * (odds[rows[0]] <= 0)
            plans = [own + claim[rows].sum() * plan for plan in self._plans(bids, rows)]
            offers[rows] = plans[0]
            if number == self._turn % len(processes) and estimates.measured[rows].any():
                trials = [(rows, plan) for plan in plans[1:]]
        best = solve(offers)[1] if trials else 0
        for rows, plan in trials:
            tried = offers.copy()
            tried[rows] = plan
            if (total := solve(tried)[1]) > best + tuning.LEAST_GAIN * claim[rows].sum():
                offers, best = tried, total
        return self._uncrowded(offers, solve, (workers > 1) & ~estimates.reported)

    def _plans(self, bids: Bids, rows: Ints) -> list[Floats]:
        """The members' values at today's pace, and then at that of the whole team on each class."""
        threads, classes = self._load.threads, self._load.classes
        ranks, sleepless = threads.rank[rows], threads.saturated[rows]
        # By member and class, the pace that it could sustain, with today's as 1.
        limits = bids.rate[rows] / (bids.rate[rows, ranks] * threads.wanted[rows])[:, None]
        straggler = np.argmax(sleepless * len(classes) + ranks)
        limits[sleepless & (ranks < ranks[straggler])] = limits[straggler]  # these only spin
        # Uniting them shows whether they are a team.
        unsure = self._parted[rows[0]] and self._load.estimates.coupling[rows[0]] < tuning.TEAM
        probe = unsure & (classes < ranks[straggler])
        hopes = bids.bonus[rows[straggler]] + tuning.PROBE * probe
        fits = self._load.cores >= sleepless.sum()
        today, best, plans = limits[np.arange(len(rows)), ranks].min(), limits.max(axis=1).min(), []
        for pace, hope in (today, 0), *zip(limits.min(axis=0)[fits], hopes[fits], strict=True):
            # A member that cannot keep up costs the whole team its shortfall.
            loss = (limits < tuning.SATURATED * pace) * ((pace - limits) / best + hope)
            plans.append((pace / best + hope) / len(rows) - loss)
        return plans

    def _uncrowded(self, offers: Floats, solve: Solve, sleepless: Bools) -> Ints:
        """Threads that never sleep may spin, so no move puts more on a class than it has cores."""
        load, threads = self._load, self._load.threads
        first, size = threads.process * len(load.classes), offers.size  # a count for each class
        before = np.bincount((first + threads.rank)[sleepless], minlength=size)
        while True:
            placed = solve(offers)[0]
            after = np.bincount((first + placed)[sleepless], minlength=size)[first + placed]
            room = np.where(self._spinning, load.cores[placed], load.cpus[placed])
            crowded = sleepless & (after > np.maximum(room, before[first + placed]))
            if not len(movers := np.flatnonzero(crowded & (placed != threads.rank))):
                return placed
            offers[movers[-1], placed[movers[-1]]] = -np.inf
