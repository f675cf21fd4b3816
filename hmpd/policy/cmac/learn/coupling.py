"""Evidence on whether a process's threads wait for each other, of kinds that spinning cannot fake.

The threads of a team feel it when their slowest peer changes class; those of a pool do not. And
since waiting causes no misses, more misses a second on a faster class mean more work.
"""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.threads import Bools, Floats, Threads


class Coupling:
    def __init__(self) -> None:
        self._rates, self._jitter = np.zeros((0, 3)), np.zeros((0, 3))
        self._by_moves, self._by_misses = np.zeros(0), np.zeros(0)

    def update(self, threads: Threads, rates: Floats) -> tuple[Floats, Bools]:
        """Each thread's log odds of being in a team, and whether it may only have been spinning."""
        change, self._rates = abs(rates - threads.carry(self._rates, np.nan)), rates
        self._jitter = threads.carry(self._jitter, tuning.FIRST_NOISE)
        self._by_moves = threads.carry(self._by_moves, np.nan)
        self._by_misses = threads.carry(self._by_misses, 0)
        if not threads.any_peers:
            return np.zeros(len(rates)), np.zeros(len(rates), bool)
        member = threads.busy & (threads.count(threads.busy) > 1)
        self._note_moves(threads, member, change)
        sleepless = member & threads.saturated
        ahead = sleepless & (threads.rank < threads.most(threads.rank, sleepless))
        if ahead.any():
            self._note_misses(threads, ahead, sleepless & ~ahead)
        odds = self._by_moves + self._by_misses
        return odds, ahead & (odds > tuning.POOL)

    def _note_moves(self, threads: Threads, member: Bools, change: Floats) -> None:
        moved = member & threads.moved
        stirred = threads.count(moved) > 0
        limit = np.maximum(tuning.PHASE_CHANGE * self._jitter, tuning.LEAST_FELT)
        felt, step = (change > limit).any(axis=1), np.minimum(change, limit) - self._jitter
        self._jitter += np.where(np.isnan(change) | stirred[:, None], 0, step) / 4
        odds = threads.most(self._by_moves, ~np.isnan(self._by_moves))  # new threads join in
        self._by_moves = np.where(np.isfinite(odds), odds, 0)
        if not moved.any():
            return
        decisive = threads.most(threads.rank, member) != threads.most(threads.rank_before, member)
        witness = member & ~moved & ~np.isnan(change[:, 0]) & (decisive | ~threads.saturated)
        witnesses = threads.count(witness) * stirred
        unfelt = np.where(decisive, -1, -0.2)  # a team need not feel the move of any other member
        step = np.where(2 * threads.count(witness & felt) > witnesses, 1, unfelt)
        self._by_moves += tuning.FELT * step * (witnesses > 0)
        self._by_moves.clip(-2 * tuning.FELT, 3 * tuning.FELT, out=self._by_moves)

    def _note_misses(self, threads: Threads, ahead: Bools, behind: Bools) -> None:
        """A smaller cache can hide a pool's gain, so equal counts only hint at a team."""
        misses = self._rates[:, 1:]
        lead = -threads.most(-misses, ahead) - threads.most(misses, behind)
        lead = np.where(np.isfinite(lead), lead, -np.inf).max(axis=1)
        proof = (lead > tuning.MORE_MISSES) | (self._by_misses < 0)
        hint = np.where(np.isfinite(lead), tuning.BY_MISSES[1], self._by_misses)
        self._by_misses = np.where(proof, tuning.BY_MISSES[0], hint)
