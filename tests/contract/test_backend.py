"""What the loop may assume of any backend."""

import pytest

from hmpd.config import LearningSettings, Rule, Settings
from hmpd.core.loop import Loop
from hmpd.model import Reason
from hmpd.ports import Policy
from tests.support.scripted_process import until

NO_SUCH_TID = 2**22 + 1  # past the kernel's largest


def sample_with(world, tids, condition=lambda thread: True):
    """The next sample that lists all these threads, each meeting the condition."""

    def attempt():
        sample = world.sample()
        threads = {t.tid: t for t in sample.threads if condition(t)}
        return threads.keys() >= set(tids) and (sample, [threads[tid] for tid in tids])

    return until(attempt)


def classes(world):
    return [core.cpus for core in world.backend.machine.classes]


def test_classes_are_named_and_come_fastest_first(world):
    world.start(1)
    big, little = world.backend.machine.classes
    assert (big.name, little.name) == ("big", "little")
    assert big.capacity >= little.capacity
    assert not big.cpus & little.cpus


def test_time_advances_by_what_has_elapsed(world):
    world.start(1)
    first, second = world.sample(), world.sample()
    assert second.elapsed_s > 0
    assert second.time_s - first.time_s == pytest.approx(second.elapsed_s)


def test_a_busy_thread_is_listed_once_and_keeps_its_identity(world):
    [tid] = world.start(1)
    _, [first] = sample_with(world, [tid], lambda t: t.run_ns)
    sample, [second] = sample_with(world, [tid], lambda t: t.run_ns)
    assert [t.tid for t in sample.threads].count(tid) == 1
    assert (second.pid, second.program, second.start_ns) == (tid, first.program, first.start_ns)
    assert (second.allowed, second.exempt) == (None, None)


def test_numbers_are_amounts_in_the_interval(world):
    [tid] = world.start(1)
    sample_with(world, [tid])
    samples = [sample_with(world, [tid]) for _ in range(5)]
    elapsed_ns = sum(sample.elapsed_s for sample, _ in samples) * 1e9
    assert 0 < sum(thread.run_ns for _, [thread] in samples) < 1.2 * elapsed_ns
    for cpu in world.backend.machine.cpus:
        assert 0 <= sum(sample.busy_ns[cpu] for sample, _ in samples) < 1.2 * elapsed_ns


def test_a_mask_moves_a_thread_and_is_not_taken_for_someone_elses(world):
    [tid] = world.start(1)
    sample_with(world, [tid])
    for cpus in classes(world):
        world.backend.apply({tid: cpus})
        assert world.mask(tid) == cpus
        _, [thread] = sample_with(world, [tid], lambda t, cpus=cpus: t.cpu in cpus)
        assert (thread.allowed, thread.exempt) == (None, None)


def test_threads_on_one_cpu_wait_for_each_other(world):
    tids = world.start(2)
    sample_with(world, tids)
    _, little = classes(world)
    world.backend.apply(dict.fromkeys(tids, little))
    sample_with(world, tids, lambda t: t.cpu in little)
    sample, threads = sample_with(world, tids, lambda t: t.wait_ns > t.run_ns / 2 > 0)
    assert sum(t.run_ns for t in threads) < 1.5e9 * sample.elapsed_s


def test_a_thread_left_out_of_the_masks_is_released(world):
    kept, dropped = tids = world.start(2)
    sample_with(world, tids)
    free = world.mask(dropped)
    big, little = classes(world)
    world.backend.apply({kept: big, dropped: little})
    assert world.mask(dropped) == little
    world.backend.apply({kept: big})
    assert (world.mask(kept), world.mask(dropped)) == (big, free)


def test_closing_releases_every_thread(world):
    tids = world.start(2)
    sample_with(world, tids)
    before = [world.mask(tid) for tid in tids]
    world.backend.apply(dict(zip(tids, classes(world), strict=True)))
    assert [world.mask(tid) for tid in tids] != before
    world.backend.close()
    assert [world.mask(tid) for tid in tids] == before


def test_a_mask_for_an_unknown_thread_does_no_harm(world):
    [tid] = world.start(1)
    sample_with(world, [tid])
    big, little = classes(world)
    world.backend.apply({NO_SUCH_TID: big, tid: little})
    assert world.mask(tid) == little


def test_a_pinned_thread_that_exits_is_reported_once(world):
    [tid] = world.start(1, mortal=True)
    sample_with(world, [tid])
    world.backend.apply({tid: classes(world)[0]})
    world.kill(tid)
    last = until(lambda: tid in (sample := world.sample()).ended and sample)
    assert tid not in [t.tid for t in last.threads]
    world.backend.apply({tid: classes(world)[1]})
    assert tid not in world.sample().ended


def test_a_mask_that_someone_else_set_shows_and_stays(world):
    [tid] = world.start(1, narrowed=True)
    big, little = classes(world)
    _, [thread] = sample_with(world, [tid])
    assert thread.allowed == little
    world.backend.apply({tid: big})
    assert world.mask(tid) == little


def test_the_loop_carries_out_a_rule(world):
    [tid] = world.start(1)
    settings = Settings(
        learning=LearningSettings(policy="kernel"), rule=(Rule(program="*", place="little"),)
    )
    loop = Loop(Policy(world.backend.machine, settings))
    for _ in range(3):
        decision = loop.step(sample_with(world, [tid])[0])
        world.backend.apply(decision.masks)
        assert decision.reasons[tid] is Reason.RULE
        assert world.mask(tid) == classes(world)[1]
