"""Reports may be lies, counters may be nonsense, and a saved model is only data."""

from random import Random

import numpy as np
import pytest

from hmpd.config import LearningSettings, PowerSettings, Settings
from hmpd.core.loop import Loop
from hmpd.model import Sample
from hmpd.policy import make_policy
from hmpd.policy.cmac.tuning import REPORTS_SHARE
from tests.support.toy_machine import SECOND, machine_of, policy_on, thread

LIAR, HONEST = 1001, 1000


def contest(honest_too=True, steps=600):
    """Four threads on one big core. Thread 1 claims that it is a thousand times faster there."""
    loop, cpus, won = Loop(policy_on(machine_of(1, 3), "cmac")), {1: 1, 2: 0, 3: 2, 4: 3}, 0
    for time in range(steps):
        threads = [thread(1, cpus[1], uid=LIAR, progress=1 if cpus[1] else 1000)]
        for tid in (2, 3, 4) if honest_too else ():
            name, speed = ("little", 0.4) if cpus[tid] else ("big", 1)
            counts = {name: {"cycles": SECOND, "instructions": speed * SECOND}}
            threads.append(thread(tid, cpus[tid], uid=HONEST, counters=counts))
        threads = [t._replace(program="encode") for t in threads]
        for tid, mask in loop.step(Sample(time, 1.0, threads)).masks.items():
            cpus[tid] = min(mask)
        won += cpus[1] == 0
    return loop.policy, won / steps


def test_a_liar_wins_a_bounded_share_of_the_big_cores():
    assert 0.25 < contest()[1] <= 0.25 + REPORTS_SHARE + 0.02


def test_lies_do_not_reach_another_users_program_of_the_same_name():
    speedups = {lesson["uid"]: lesson["speedups"]["big"] for lesson in contest()[0].lessons()}
    assert speedups[HONEST] == pytest.approx(2.5, rel=0.05)
    assert 5 < speedups[LIAR] <= 8  # at most four times the capacity ratio


def test_reports_train_nothing_that_programs_share():
    policy, _ = contest(honest_too=False)
    use = policy.table_use()
    assert (use["class"], use["counters"], policy.model()["trend"].any()) == (0, 0, False)
    assert use["program"] > 0


def absurd_thread(random, tid):
    amounts = [0, 5e-324, 1e-20, 1, 1e5, 1e9, 3e9, 2**63]
    names = ["run_ns", "cycles", "instructions", "llc_misses", "branch_misses"]
    counters = {
        core: {name: random.choice(amounts) for name in names if random.random() < 0.8}
        for core in ("big", "little")
    }
    run, wait = random.choices([0, 1e-9, 0.5, 1, 1e6], [2, 1, 2, 6, 1], k=2)
    progress = random.choice(amounts) if tid % 3 == 0 else None
    sample = thread(tid, random.randrange(4), run, wait, counters=counters, progress=progress)
    return sample._replace(pid=tid // 2)


@pytest.mark.parametrize("objective", ["throughput", "fairness", "efficiency"])
@pytest.mark.parametrize("seed", range(5))
def test_no_sample_breaks_the_policy_or_its_model(objective, seed):
    watts = PowerSettings({"big": 2, "little": 0.3})
    settings = Settings(learning=LearningSettings(objective=objective), power=watts)
    loop, random = Loop(make_policy(machine_of(2, 2), settings)), Random(seed)
    threads = [absurd_thread(random, tid) for tid in range(2, 8)]
    for time in range(200):
        threads = [absurd_thread(random, t.tid) if random.random() < 0.4 else t for t in threads]
        loop.step(Sample(time, 1.0, threads))
        if loop.fault:
            raise loop.fault
        assert all(loop.policy.explain(t.tid).why for t in threads)
    policy_on(machine_of(2, 2), "cmac").restore(loop.policy.model())


@pytest.mark.parametrize(
    "name", ["weights", "precisions", "trend", "outlooks", "top_hz", "sibling_cost"]
)
@pytest.mark.parametrize("value", [np.nan, np.inf, -1e20])
def test_a_model_with_an_impossible_value_is_refused(name, value):
    model, policy = contest(steps=20)[0].model(), policy_on(machine_of(1, 3), "cmac")
    model[name].flat[0] = value
    with pytest.raises(ValueError, match="its"):
        policy.restore(model)
