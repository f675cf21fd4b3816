import numpy as np
import pytest

from hmpd.core.loop import Loop
from hmpd.model import Sample
from hmpd.policy.published.quartile import Tables, time_reward
from hmpd.policy.published.sarsa import Agent, SarsaOptions
from tests.support.toy_machine import machine_of, policy_on, thread

EIGHT = machine_of(8)


def state_of(threads, **options):
    policy = policy_on(EIGHT, "quartile", **options)
    seen = []
    policy.agent.step = lambda reward, state, moves: seen.append(state) or 0
    Loop(policy).step(Sample(1, 1.0, threads))
    return seen[0]


def test_the_update_matches_a_worked_example():
    tables = Tables()
    here, there = np.array([[10, 20, 30, 40, 50]]), np.array([[11, 21, 31, 41, 51]])
    tables.entries[range(5), here[0]] = 1.0, 0.0, -2.0, 0.5, 4.0
    tables.entries[range(5), there[0]] = 2.0, 1.0, 0.0, -1.0, 4.0
    agent = Agent(tables, SarsaOptions(), np.random.default_rng(0))
    agent.step(0.0, here, [0])
    agent.step(0.5, there, [0])
    # 0.9 Qi[h] + 0.1 (0.5 + 0.95 Qi[h']), in each table by itself: the first is 0.9 + 0.1 * 2.4.
    assert tables.values(here)[0] == pytest.approx([1.14, 0.145, -1.75, 0.405, 4.03])
    assert np.count_nonzero(tables.entries) == 9


def test_the_reward_matches_a_worked_example():
    threads = [thread(1, 0, run=0.9, wait=0.1), thread(2, 1, run=0.5, wait=0.2)]
    assert time_reward(threads, 1.0) == pytest.approx((1.4 - 0.3 - 0.3) / 2)


def test_the_defaults_are_the_published_ones():
    policy = policy_on(EIGHT, "quartile")
    options = policy.options
    assert (options.alpha, options.gamma, options.epsilon, options.decay) == (0.1, 0.95, 0.05, 0)
    assert policy.model()["tables"].shape == (5, 2**14)
    assert policy.confines_others


def test_each_table_sees_a_different_14_of_the_28_bits():
    def spans(quartile):
        return 0.25 * quartile + 0.01

    def threads(seat=0, core=0, ready=0, blocked=0):
        changed = thread(seat + 1, core, 1 - spans(ready) - spans(blocked), spans(ready))
        return [changed if s == seat else thread(s + 1, 0) for s in range(4)]

    base = state_of(threads())
    assert [sorted(column) for column in base.T.tolist()] == [list(range(16))] * 5
    flips = np.array(
        [
            state_of(threads(seat, **{field: bit}))[0]
            for seat in range(4)
            for field in ("core", "ready", "blocked")
            for bit in (1, 2)
        ]
    )
    assert flips.any(axis=1).all()
    for table in flips.T:
        assert sorted(table[table > 0]) == [1 << bit for bit in range(4, 14)]
    assert len({tuple(table > 0) for table in flips.T}) == 5


def test_the_busiest_get_the_reserved_cores_and_the_others_keep_off():
    threads = [thread(tid, 7, run=tid / 10) for tid in range(1, 7)]
    masks = Loop(policy_on(EIGHT, "quartile")).step(Sample(1, 1.0, threads)).masks
    assert masks[1] == masks[2] == {4, 5, 6, 7}
    assert all(len(masks[tid]) == 1 and masks[tid] <= {0, 1, 2, 3} for tid in range(3, 7))


def crowd(policy, count, steps):
    """Threads that share a core take turns. Returns the number of cores in use at each step."""
    loop, cpus, used = Loop(policy), dict.fromkeys(range(1, count + 1), 0), []
    for time in range(steps):
        shares = {tid: 1 / list(cpus.values()).count(cpu) for tid, cpu in cpus.items()}
        threads = [
            thread(tid, cpus[tid], s, 1 - s, counters={"all": {"instructions": s * 1e9}})
            for tid, s in shares.items()
        ]
        moved = {t: min(m) for t, m in loop.step(Sample(time, 1.0, threads)).masks.items()}
        assert time == 0 or sum(moved[tid] != cpus[tid] for tid in cpus) <= 1
        cpus = moved
        used.append(len(set(cpus.values())))
    return used


@pytest.mark.parametrize("options", [{}, {"reward": "counters"}, {"interaction": True}])
def test_it_learns_to_keep_two_threads_apart(options):
    used = crowd(policy_on(EIGHT, "quartile", threads=2, cores=2, **options), 2, 1000)
    assert used[-300:].count(2) > 240


def test_a_larger_state_is_hashed_into_the_same_tables():
    policy = policy_on(machine_of(4, 12), "quartile", threads=7, cores=9, interaction=True)
    assert max(crowd(policy, 7, 100)) > 4
    assert all(0 < share < 0.01 for share in policy.table_use().values())


def test_interaction_bits_tell_threads_that_rise_together_from_those_that_alternate():
    def last_state(together):
        policy, seen = policy_on(EIGHT, "quartile", threads=2, cores=2, interaction=True), []
        policy.agent.step = lambda reward, state, moves: seen.append(state) or 0
        loop = Loop(policy)
        for time, run in enumerate([0.8, 0.9, 0.8, 0.9]):
            other = run if together else 1.7 - run
            loop.step(Sample(time, 1.0, [thread(1, 0, run), thread(2, 1, other)]))
        return seen[-1][0]

    assert (last_state(True) - last_state(False)).tolist() == [0] + [3 << 2] * 4


def test_it_says_once_that_a_reward_from_counters_needs_counters():
    policy = policy_on(EIGHT, "quartile", reward="counters", epsilon=0)
    loop = Loop(policy)
    notices = [n for t in range(5) for n in loop.step(Sample(t, 1.0, [thread(1, 0)])).notices]
    assert len(notices) == 1
    assert policy.agent.steps == 0
