"""When to keep a mask on after a move: only where the kernel would undo the placement."""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.threads import Bools, Ints


class Holding:
    def __init__(self, interval_s: float) -> None:
        self._interval_s, self._seldom = interval_s, False
        self._restless = 0  # placements that the kernel undid, less changes of load
        self._undone = np.zeros(0)  # by thread, those in a row undone as soon as its mask was off
        self._masked = np.zeros(0, bool)

    def needed(self, load: Load, placed: Ints, contested: Bools) -> Bools:
        """The threads that would need a mask to stay where they are."""
        threads = load.threads
        undone = threads.moved & (placed == threads.rank_before) & ~load.masked
        change = bool(undone.any()) if load.steady else -1
        self._restless = max(-tuning.UNDONE, min(self._restless + change, tuning.UNDONE))
        released, self._masked = threads.carry(self._masked, False) & ~load.masked, load.masked
        count = threads.carry(self._undone, 0) * np.exp(-threads.seconds / tuning.RETRY_S)
        self._undone = np.where(released, undone * (count + 1), count)
        # Once it looks seldom, even one undoing would last for seconds. An arrival ends that.
        self._seldom |= threads.seconds > tuning.SELDOM * self._interval_s
        self._seldom &= load.steady
        needed: Bools = (self._undone > 1) | (self._seldom & contested)
        needed |= load.steady and self._restless > 0
        # No CPU stays idle while a pinned thread queues.
        needed &= ~(load.any_idle & (threads.wanted - threads.running > tuning.QUEUED))
        return needed
