"""Each class's clock, which is taken out of readings so that throttling teaches nothing false."""

from collections.abc import Mapping

import numpy as np

from hmpd.model import Machine
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.threads import Floats, Threads


class Clocks:
    def __init__(self, machine: Machine, top_hz: Floats) -> None:
        top_hz[:] = [core.max_hz or hz for core, hz in zip(machine.classes, top_hz, strict=True)]
        self._names, self.top_hz = list(machine.named), top_hz  # 0 until it is known
        self.clock = np.ones(len(top_hz))  # as a share of the top
        self._counted = np.zeros(0)  # the share of each thread's cycles that its counters see

    def update(self, threads: Threads, hz: Floats, limits: Mapping[str, float]) -> None:
        """Where only user mode is counted, a thread that is often in the kernel has few cycles.
        So a clock has fallen only if every thread on the class has fewer than it used to."""
        (low, high), counted = tuning.REAL_HZ, threads.carry(self._counted, np.nan)
        valid = threads.saturated & (low < hz) & (hz < high)
        ranks, hz, seen = threads.rank[valid], hz[valid], np.zeros(len(self.clock))
        np.maximum.at(self.top_hz, ranks, hz)
        share = hz / self.top_hz[ranks]
        implied = share / counted[valid]  # a new thread is taken to agree with the others
        np.maximum.at(
            seen, ranks, np.where(implied > 0, implied, np.fmax(self.clock[ranks], share))
        )
        cooled = 1 - (1 - self.clock) * np.exp(-threads.seconds / tuning.CLOCK_RECOVERY_S)
        triples = zip(seen.tolist(), map(limits.get, self._names), cooled.tolist(), strict=True)
        self.clock = np.array(
            [min(now or limit or past, limit or 1) for now, limit, past in triples]
        )
        counted[valid] = np.minimum(share / self.clock[ranks], 1)
        self._counted = counted
