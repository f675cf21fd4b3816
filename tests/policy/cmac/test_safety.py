"""The safety rules that `cmac` keeps itself: step in only where it helps, and do no harm."""

import pytest

from hmpd.model import Sample
from hmpd.policy.cmac.place.reasons import Why
from hmpd_sim import run
from tests.support.scenarios import chip, scenario, steady
from tests.support.toy_machine import SECOND, Toy, machine_of, policy_on, thread
from tests.support.watching import watch

FOUR = chip("2-3", "0-1")
RESTLESS = {"reshuffle": 0.3, "move_s": 0}


def toy(*slow, sizes=(1, 1)):
    return Toy(policy_on(machine_of(*sizes), "cmac"), slow)


def masks_given(steps=20, **fields):
    """To a big core's mild thread and a little core's keen one, which has these fields."""
    loop, masks = toy().loop, []
    for time in range(steps):
        threads = [
            thread(1, 0, counters={"big": {"cycles": SECOND, "instructions": SECOND}}),
            thread(2, 1, counters={"little": {"cycles": SECOND, "instructions": SECOND}}, **fields),
        ]
        masks.append(loop.step(Sample(time, 1.0, threads)).masks)
    return masks, loop.policy.explain(2).why


def test_an_unknown_program_is_not_moved_after_one_interval():
    masks, _ = masks_given()
    assert masks[:2] == [{}, {1: {1}, 2: {0}}]


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"launcher": True}, Why.LAUNCHER),
        ({"over_quota": True}, Why.QUOTA),
        ({"run": 0.1}, Why.QUIET),
    ],
)
def test_launchers_and_throttled_or_quiet_threads_are_left_alone(fields, why):
    masks, sentence = masks_given(**fields)
    assert not any(masks)
    assert sentence == why.value


def test_one_class_gets_no_mask():
    machine = toy(1, 1, 1, sizes=(2,))
    assert not any(machine.step().masks for _ in range(20))


def test_with_a_big_core_for_each_thread_nothing_is_pinned():
    assert watch(scenario("keen", "mild", chip=FOUR)).masked() == []


def test_without_counters_or_reports_nothing_is_exchanged():
    watched = watch(scenario("keen", "mild", counters={"available": False}))
    assert watched.masked() == []
    assert watched.insight("keen").why == Why.BLIND.value.format(here="little")


@pytest.mark.parametrize("counters", [True, False])
def test_a_thread_that_the_scheduler_keeps_putting_back_is_held(counters):
    kernel, counters = {"prefers_slow": True}, {"available": counters}
    watched = watch(scenario("keen", chip=FOUR, kernel=kernel, counters=counters, duration_s=300))
    assert watched.on_big("keen") > 0.95
    assert watched.insight("keen").why == Why.HELD.value.format(here="big")


def test_every_mask_is_a_whole_class():
    processes = [{"program": name, "copies": 3} for name in ("keen", "mild")]
    watched = watch(scenario(*processes, chip=FOUR, kernel=RESTLESS))
    masks = {mask for decision in watched.decisions for mask in decision.masks.values()}
    assert masks == {frozenset({0, 1}), frozenset({2, 3})}


def test_masks_are_held_only_against_a_restless_kernel():
    assert max(watch(scenario("keen", "mild")).masked()) < 10
    restless = watch(scenario("keen", "mild", kernel=RESTLESS))
    assert len(restless.masked()) > 70
    assert restless.on_big("keen", start=20) > 0.95


def test_a_thread_that_goes_quiet_is_released_at_once():
    bursty = {"program": "keen", "burst_s": 30, "idle_s": 5}
    watched = watch(scenario(bursty, "mild", kernel=RESTLESS, duration_s=300))
    asleep = [
        (t.tid in after.masks, t.tid in before.masks)
        for before, after in zip(watched.decisions, watched.decisions[1:], strict=False)
        for t in after.sample.threads
        if not t.run_ns
    ]
    assert any(was_held for _, was_held in asleep)
    assert not any(held for held, _ in asleep)


def test_no_cpu_stays_idle_while_pinned_threads_queue():
    leaving = {"program": "mild", "copies": 3, "stop_s": 50}
    watched = watch(scenario({"program": "keen", "copies": 4}, leaving, chip=FOUR, kernel=RESTLESS))
    assert 45 in watched.masked("keen")
    assert all(min(d.sample.busy_ns.values()) > 0 for d in watched.decisions[52:])


@pytest.mark.parametrize("confined", [{"cpus": "2"}, {"cpus": "2", "hidden": True}])
def test_load_that_it_may_not_move_waits_no_longer(confined):
    other = {"program": "mild", "name": "other", "start_s": 30, **confined}
    mix = scenario({"program": "keen", "copies": 2}, "mild", other, chip=FOUR)
    for seed in range(3):
        ours, kernel = (run(mix, name, seed).programs["other"] for name in ("cmac", "kernel"))
        assert ours.wait <= kernel.wait


def test_a_sleeper_that_a_little_core_satisfies_does_not_get_the_big_one():
    watched = watch(scenario({"program": "keen", "demand": 0.2}, "mild"))
    assert watched.on_big("mild", start=10) == 1


@pytest.mark.parametrize("sync", ["spin", "block"])
@pytest.mark.parametrize("seed", range(4))
def test_workers_at_a_barrier_end_on_one_class(sync, seed):
    programs = {"worker": steady(0.3), "keen": steady(0.2), "mild": steady(0.9)}
    group = {"program": "worker", "threads": 2, "sync": sync}
    watched = watch(scenario(group, "keen", "mild", chip=FOUR, program=programs), seed)
    assert watched.on_big("worker", start=30) == 1


def test_independent_workers_may_be_parted():
    programs = {"worker": steady(0.3), "keen": steady(0.2), "mild": steady(0.9)}
    pool = {"program": "worker", "threads": 2}
    watched = watch(scenario(pool, "keen", "mild", chip=FOUR, program=programs))
    assert (watched.on_big("worker", start=30), watched.on_big("keen", start=30)) == (0.5, 1)
    assert watched.notices == []


def test_throttling_teaches_nothing_false():
    watched = watch(scenario("keen", "mild", thermal={"watts": {"big": 0.5}, "seconds": 3}))
    assert watched.decisions[-1].sample.clock_limits["big"] < 0.7
    assert watched.insight("keen").speedups["big"] == pytest.approx(4, rel=0.05)


def test_it_lets_go_of_a_program_that_a_mask_slows_and_says_why():
    loop, masks, cpus, notices = toy().loop, {}, {1: 1, 2: 0}, []
    for time in range(100):
        if time % 5 == 0 and not masks:  # a kernel that keeps undoing the placement
            cpus = {1: 1, 2: 0}
        keen = (265 if 1 in masks else 350) / (1 + 3 * cpus[1])
        threads = [thread(1, cpus[1], progress=keen), thread(2, cpus[2], progress=100)]
        decision = loop.step(Sample(time, 1.0, threads))
        masks, notices = decision.masks, notices + [n.text for n in decision.notices]
        cpus |= {tid: min(mask) for tid, mask in masks.items()}
    assert notices == [f"p1 (thread 1): {Why.MASK_HARM.value}"]
    assert 1 not in masks


def test_nothing_is_learned_across_a_suspend():
    machine = toy(0.25, 0.75)
    machine.step()
    machine.cpus = {1: 1, 2: 0}
    assert machine.step(gap=True).masks == {}
    machine.step()
    assert not any(machine.loop.policy.table_use().values())


def test_it_undoes_a_choice_that_harms_a_neighbour_and_says_why():
    programs = {
        "hog": steady(0.25, cache_mb=8, cache_loss=0),
        "mild": steady(0.4),
        "neighbour": steady(0.25, cache_mb=1, cache_loss=4),
    }
    mix = scenario(
        "hog",
        "mild",
        {"program": "neighbour", "cpus": "2"},
        program=programs,
        chip=chip("1-2", "0", caches=[{"cpus": "1-2", "mb": 1}]),
    )
    watched = watch(mix)
    assert watched.on_big("hog", stop=10) > 0 == watched.on_big("hog", start=10)
    assert f"hog (thread 1000): {Why.UNDONE.value}".format(there="little") in watched.notices
    assert watched.decisions[-1].masks == {}


def test_a_change_of_phase_during_an_exchange_does_not_undo_it_for_good():
    loop, cpus, slow = toy(sizes=(2, 1)).loop, {1: 2, 2: 0, 3: 1}, {1: 0.25, 2: 0.75, 3: 0.1}
    third_ipc = 1.0
    for time in range(40):
        threads = []
        for tid, cpu in cpus.items():
            ipc = (third_ipc if tid == 3 else 1) * (slow[tid] if cpu == 2 else 1)
            counts = {"cycles": SECOND, "instructions": ipc * SECOND}
            threads.append(thread(tid, cpu, counters={"little" if cpu == 2 else "big": counts}))
        threads[2] = threads[2]._replace(launcher=True)  # a bystander
        if (decision := loop.step(Sample(time, 1.0, threads))).masks:
            cpus[1], cpus[2], third_ipc = cpus[2], cpus[1], 0.2
        assert not decision.notices
    assert cpus[1] == 0
