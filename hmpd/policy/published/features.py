"""Yan's features of one core, each in 0..1. One whose counters are missing is constant."""

from hmpd.model import Counts, ThreadSample

MIX = (
    "loads",
    "stores",
    "branches",
    "int_multiplies",
    "int_divides",
    "fp_adds",
    "fp_multiplies",
    "fp_divides",
    "vector_ops",
)
QUEUES = ("issue_queue_fill", "load_queue_fill", "store_queue_fill")
"""Each cycle adds the share of the queue that is in use."""


def counts_of(thread: ThreadSample) -> Counts:
    """Its counters on the class where it ran longest."""
    return max(thread.counters.values(), key=lambda counts: counts.get("run_ns", 0), default={})


def rates(counts: Counts) -> list[float]:
    """For `tiles`: the mix in 10 kinds, two hit rates, branch accuracy and room in 3 queues."""
    instructions = counts.get("instructions") or 1
    mix = [counts.get(kind, 0) / instructions for kind in MIX]
    l1_misses = counts.get("l1d_misses", 0) + counts.get("l1i_misses", 0)
    accesses = counts.get("loads", 0) + counts.get("stores", 0)
    return [
        *mix,
        1 - sum(mix),  # simple integer instructions
        1 - counts.get("l1d_misses", 0) / (accesses or instructions),
        1 - counts.get("llc_misses", 0) / (l1_misses or instructions),
        1 - counts.get("branch_misses", 0) / (counts.get("branches") or instructions),
        *(1 - counts.get(queue, 0) / (counts.get("cycles") or 1) for queue in QUEUES),
    ]


def per_instruction(counts: Counts) -> list[float]:
    """For `neural`: the mix in 9 kinds; the hits and misses of fetches and of data, in L1 and in
    L2; and the branches predicted rightly and wrongly."""
    instructions = counts.get("instructions") or 1
    events = [counts.get(kind, 0) for kind in MIX]
    loads, stores, branches = events[:3]
    l1i, l1d, l2i = (counts.get(name, 0) for name in ("l1i_misses", "l1d_misses", "l2i_misses"))
    for tries, misses in (
        (instructions, l1i),
        (loads + stores, l1d),
        (l1i, l2i),
        (l1d, counts.get("llc_misses", 0) - l2i),
        (branches, counts.get("branch_misses", 0)),
    ):
        events += tries - misses, misses
    return [count / instructions for count in events]
