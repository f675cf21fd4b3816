"""A thread's pace: its useful work for each second in which it was not queued."""

from hmpd.model import ThreadSample
from hmpd.policy.cmac.track import Track

NOTHING = 1e-30  # so that a ratio of two paces is never zero, whatever a thread reports
SLOWED = 0.2  # a change in log pace that is not noise


def paces(track: Track) -> tuple[float, float] | None:
    """An interval ago and now, by the best measure that both intervals have."""
    before = _measures(track.before, track.elapsed_before_s)
    now = _measures(track.thread, track.elapsed_s)
    name = next((name for name in now if name in before), None)
    return (before[name], now[name]) if name and track.before is not track.thread else None


def _measures(thread: ThreadSample, elapsed_s: float) -> dict[str, float]:
    """The best first. Spinning adds instructions, but no misses."""
    amounts = {"progress": thread.progress or 0.0}
    for name in ("branch_misses", "llc_misses", "instructions"):
        amounts[name] = sum(counts.get(name, 0) for counts in thread.counters.values())
    unqueued_s = max(elapsed_s * 1e9 - thread.wait_ns, thread.run_ns, 1) / 1e9
    return {name: amount / unqueued_s for name, amount in amounts.items() if amount > NOTHING}
