"""The published policies were made for four threads. They must bear whatever Linux brings."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmpd.core.loop import Loop
from hmpd.model import Sample
from tests.support.toy_machine import Toy, machine_of, policy_on, thread

VARIANTS = [
    ("quartile", {}),
    ("quartile", {"threads": 16, "cores": 16, "interaction": True, "reward": "counters"}),
    ("quartile", {"threads": 1, "cores": 1}),
    ("tiles", {"actions": "stay-switch"}),
    ("neural", {"threads": 3}),
    ("sampling", {}),
]
amounts = st.sampled_from([0, 1, 1e4, 1e9, 1e18])
counts = st.dictionaries(st.sampled_from(["instructions", "cycles", "llc_misses"]), amounts)
activity = st.tuples(st.sampled_from([0, 0.05, 1, 3]), counts, st.none() | amounts)
interval = st.tuples(st.dictionaries(st.integers(1, 6), activity), st.sampled_from("....egp"))


@pytest.mark.parametrize(("name", "options"), VARIANTS)
@settings(max_examples=25)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=3), st.lists(interval, max_size=6))
def test_it_never_faults(name, options, sizes, intervals):
    policy = policy_on(machine_of(*sizes), name, **options)
    loop, cpus = Loop(policy), {}
    for time, (active, event) in enumerate(intervals * 3):
        threads = [
            thread(tid, cpus.get(tid, 99), run, counters={"big": counted}, progress=progress)
            for tid, (run, counted, progress) in active.items()
        ]
        ended = frozenset(cpus.keys() - active.keys() if event == "e" else ())
        sample = Sample(time, 1.0, threads, ended=ended, gap=event == "g", paused=event == "p")
        cpus = {tid: min(mask) for tid, mask in loop.step(sample).masks.items()}
        assert loop.fault is None
        assert all(policy.explain(tid) for tid in cpus)
    policy_on(machine_of(*(size + 1 for size in sizes)), name, **options).restore(policy.model())


@pytest.mark.parametrize("name", ["tiles", "neural", "sampling"])
def test_seated_threads_get_their_share_of_the_big_cores(name):
    def placed(sizes, threads):
        masks = Toy(policy_on(machine_of(*sizes), name), [0.5] * threads).step().masks
        return sum(0 in mask for mask in masks.values()), len(masks)

    assert placed((4, 4), 2) == (2, 2)
    assert placed((4, 4), 8) == (2, 4)
    assert placed((1, 3), 20) == (1, 4)
    assert placed((8,), 4) == (0, 0)
