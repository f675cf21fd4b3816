"""Hardware counters for each thread, by class, through perf events."""

from hmpd.linux.counters.pool import CounterPool, Watched

__all__ = ["CounterPool", "Watched"]
