"""Chooses each interval's length from the policy's wish, idleness and the daemon's own cost."""

from collections import deque

from hmpd.config import DaemonSettings
from hmpd.linux.sampling.scanner import BUSY_SHARE
from hmpd.model import Decision, Sample, ThreadSample
from hmpd.service.budget import CpuDebt

SHORTEST_SAMPLE_S = 0.1  # the kernel counts a thread's time in ticks of up to 10 ms
IDLE_AFTER_S = 3.0
ATTENDED_S = 3.0  # after a client has asked
COST_WINDOW = 8  # intervals
AIM = 0.9  # of the budget; the rest is for chores, waking up and clients
BUDGET_SPAN_S = 15.0  # so many seconds' budget may be spent in a burst
ARRIVAL_BURSTS = 3  # samples for arrivals may run up so many bursts' debt


def is_busy(thread: ThreadSample, sample: Sample) -> bool:
    return thread.run_ns + thread.wait_ns >= BUSY_SHARE * sample.present_ns(thread)


class Pace:
    """It keeps time by the samples that it is given."""

    def __init__(self, settings: DaemonSettings) -> None:
        self.settings = settings
        self._costs: deque[float] = deque(maxlen=COST_WINDOW)
        self._usual_cost_s = 0.0
        self._debt = CpuDebt(AIM * settings.cpu_budget)
        self._now_s = self._quiet_s = self._attended_s = 0.0
        self._wanted = 1.0

    def update(self, decision: Decision, cost_s: float) -> None:
        sample = decision.sample
        self._now_s += sample.elapsed_s
        self._wanted = decision.attention.pace
        self._attended_s -= min(sample.elapsed_s, self.settings.interval)
        busy = any(is_busy(thread, sample) for thread in sample.threads)
        self._quiet_s = 0.0 if busy else self._quiet_s + sample.elapsed_s
        self._costs.append(cost_s)
        # Drop the costliest, which may be the first scan or a save.
        usual = sorted(self._costs)[:-1]
        self._usual_cost_s = sum(usual) / len(usual) if len(usual) > 1 else 0.0
        self._debt.rate = AIM * self.settings.cpu_budget
        if self._usual_cost_s:
            self._debt.add(cost_s, self._now_s, most_s=(ARRIVAL_BURSTS + 1) * self._burst_s())

    def rouse(self) -> None:
        """Someone is watching or steering, so look at least as often as configured."""
        self._quiet_s, self._attended_s = 0.0, ATTENDED_S

    @property
    def idle(self) -> bool:
        return self._quiet_s >= IDLE_AFTER_S

    def next_interval(self) -> tuple[float, str]:
        """Its length in seconds, and what set it: "configured", "policy", "idle" or "budget"."""
        interval, longest = self.settings.interval, self.settings.idle_interval
        longest = interval if self._attended_s > 0 else max(interval, longest)
        wanted = min(max(min(interval, SHORTEST_SAMPLE_S), interval * self._wanted), longest)
        # An idle interval grows with the time spent idle so far, since work often returns soon.
        lull = min(self._quiet_s - IDLE_AFTER_S + interval, longest) if self.idle else 0.0
        # As the debt grows to a burst's worth, this grows to the length that the budget sustains.
        pressure = min(2.0, self._debt.at(self._now_s) / self._burst_s())
        choices = {
            "configured" if wanted == interval else "policy": wanted,
            "idle": lull,
            "budget": pressure * self._usual_cost_s / self._debt.rate,
        }
        cause = max(choices, key=choices.__getitem__)
        return choices[cause], cause

    def shortest_interval(self) -> float:
        """How soon an arrival may have a sample. Only a long storm of them makes it wait."""
        affordable_at = self._debt.falls_to(ARRIVAL_BURSTS * self._burst_s())
        return max(SHORTEST_SAMPLE_S / 2, affordable_at - self._now_s)

    def spare_period(self, cost_s: float) -> float:
        """How often a chore that costs so much can be done between lengthened intervals."""
        return max(self.settings.interval, cost_s / ((1 - AIM) / 2 * self.settings.cpu_budget))

    def _burst_s(self) -> float:
        return max(self._debt.rate * BUDGET_SPAN_S, self._usual_cost_s)
