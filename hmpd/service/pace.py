"""Chooses each interval's length from the settings, the daemon's own cost, and idleness."""

import os
from collections import deque
from contextlib import suppress

from hmpd.config import DaemonSettings
from hmpd.cpulist import MAX_CPUS
from hmpd.linux.scanner import BUSY_SHARE
from hmpd.model import CpuSet, Decision, Sample, ThreadSample

IDLE_AFTER_S = 3.0
LEAST_STIR_S = 0.1  # CPUs count time in ticks of 10 ms, so less than this may be only rounding
COST_WINDOW = 8  # intervals
AIM = 0.9  # of the budget; the rest is for chores, waking up and clients


def is_busy(thread: ThreadSample, sample: Sample) -> bool:
    return thread.run_ns + thread.wait_ns >= BUSY_SHARE * sample.elapsed_s * 1e9


class Pace:
    def __init__(self, settings: DaemonSettings) -> None:
        self.settings = settings
        self._costs: deque[float] = deque(maxlen=COST_WINDOW)
        self._quiet_s = 0.0
        self._still = False

    def update(self, decision: Decision, cost_s: float) -> None:
        sample = decision.sample
        self._costs.append(cost_s)
        # The CPUs show new work one sample before a thread that has slept for long does.
        was_still = self._still
        stir_s = max(BUSY_SHARE * sample.elapsed_s, LEAST_STIR_S)
        self._still = sum((sample.busy_ns or {}).values()) < stir_s * 1e9
        stirred = self.idle and was_still and not self._still
        busy = stirred or any(is_busy(t, sample) for t in sample.threads)
        self._quiet_s = 0.0 if busy else self._quiet_s + sample.elapsed_s

    def rouse(self) -> None:
        """Someone is watching or steering, so go back to the configured interval."""
        self._quiet_s = 0.0

    @property
    def idle(self) -> bool:
        return self._quiet_s >= IDLE_AFTER_S

    def next_interval(self) -> tuple[float, str]:
        """Its length in seconds, and what set it: "configured", "idle" or "budget"."""
        settings = self.settings
        # No longer than the quiet has lasted, so that a short lull is not slept through.
        lull = min(self._quiet_s - IDLE_AFTER_S + settings.interval, settings.idle_interval)
        choices = {
            "configured": settings.interval,
            "idle": lull,
            "budget": self._usual_cost_s() / (AIM * settings.cpu_budget),
        }
        cause = max(choices, key=choices.__getitem__)
        return choices[cause], cause

    def spare_period(self, cost_s: float) -> float:
        """How often a chore that costs so much can be done between lengthened intervals."""
        return max(self.settings.interval, cost_s / ((1 - AIM) / 2 * self.settings.cpu_budget))

    def _usual_cost_s(self) -> float:
        """The mean without the dearest, which may be the first look at the machine or a save."""
        usual = sorted(self._costs)[:-1]
        return sum(usual) / len(usual) if len(usual) > 1 else 0.0


class Parking:
    """Keeps the calling thread off the fast cores while they sleep."""

    def __init__(self) -> None:
        self._before: CpuSet | None = None

    def park(self, slowest: CpuSet) -> None:
        if self._before is None:
            self._before = frozenset(os.sched_getaffinity(0))
            with suppress(OSError):  # the administrator gave us none of them
                os.sched_setaffinity(0, self._before & slowest)

    def leave(self, online: CpuSet) -> None:
        if self._before is not None:
            with suppress(OSError):
                os.sched_setaffinity(0, range(MAX_CPUS) if online <= self._before else self._before)
        self._before = None
