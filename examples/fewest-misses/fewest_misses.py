"""A policy for hmpd: the busy threads that miss the cache least get the big cores."""

from hmpd.model import Masks, ThreadSample
from hmpd.ports import Policy, Snapshot


def miss_rate(thread: ThreadSample) -> float | None:
    """Far-cache misses for each instruction. A counter that is missing is unknown, not zero."""
    for counts in thread.counters.values():
        if counts.get("instructions") and "llc_misses" in counts:
            return counts["llc_misses"] / counts["instructions"]
    return None


class FewestMisses(Policy):
    def decide(self, snapshot: Snapshot) -> Masks:
        half_ns = snapshot.sample.elapsed_s * 1e9 / 2
        rates = {
            thread.tid: rate
            for thread in snapshot.movable
            if thread.run_ns + thread.wait_ns > half_ns and (rate := miss_rate(thread)) is not None
        }
        big = self.machine.classes[0].cpus
        others = self.machine.cpus - big
        if not others or len(rates) <= len(big):
            return {}  # there is nothing to choose, so the kernel places them all
        ranked = sorted(rates, key=rates.__getitem__)
        return {tid: big if rank < len(big) else others for rank, tid in enumerate(ranked)}
