"""The running time that a change of class takes, which must not pass for a slow core."""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.threads import Bools, Floats, Threads


class MoveCost:
    def __init__(self, configured_s: float, losses: Floats) -> None:
        self._configured_s, self._losses = configured_s, losses  # the latest that were measured
        self._since_s, self._stalled = np.zeros(0), np.zeros(0, bool)  # its move; no work since
        self._first, self._first_s = np.zeros(0), 0.0  # log speed, if that work has just come

    @property
    def seconds(self) -> float:
        """Only a loss that stands out from the noise replaces the configured one."""
        seen = sorted([*filter(None, self._losses.tolist()), 0.0, 0.0])
        return typical if (typical := seen[len(seen) // 2]) > tuning.WARM_UP else self._configured_s

    def update(self, threads: Threads, speed: Floats, counted: Bools) -> Floats:
        """The share of each thread's last interval that a move took. The first two log speeds
        after a move show its cost, if they were `counted` and are not the thread's own word."""
        began_s = np.where(threads.moved, 0, threads.carry(self._since_s, np.inf))
        lost = np.minimum(np.maximum(self.seconds - began_s, 0) / threads.seconds, 1)
        losses = began_s - self._first_s * np.exp(threads.carry(self._first, np.nan) - speed)
        if len(losses := losses[(abs(losses) < tuning.LONGEST_MOVE_S) & ~threads.moved]):
            self._losses[:] = np.concatenate([losses, self._losses])[: len(self._losses)]
        # A stall that fills whole intervals takes an unknown part of the next one too.
        stalled = threads.carry(self._stalled, False) & ~threads.moved
        awaited = (threads.moved | stalled) & counted & (began_s < tuning.LONGEST_MOVE_S)
        self._first, self._first_s = np.where(awaited, speed, np.nan), threads.seconds
        self._since_s, self._stalled = began_s + threads.seconds, awaited & np.isnan(speed)
        return np.where(stalled | self._stalled, 1, lost)
