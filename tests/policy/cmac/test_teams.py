"""Teams that spin are never harmed, and pools of independent workers still gain."""

from collections import Counter

import pytest

from hmpd_sim import load_scenario, run
from tests.support.scenarios import chip, scenario, steady
from tests.support.watching import watch

PROGRAMS = {"worker": steady(0.3), "keen": steady(0.2), "mild": steady(0.9)}
PMUS = [{"noise": 0.02, "spin_ipc": 3, "misses": misses} for misses in (True, False)]


def team(threads, **more):
    return {"program": "worker", "threads": threads, "sync": "spin", **more}


@pytest.mark.parametrize("counters", [*PMUS, {"available": False}])
@pytest.mark.parametrize("big", ["2-3", "4-5"])
def test_a_team_with_more_workers_than_big_cores_is_left_alone_and_the_cure_named(counters, big):
    watched = watch(scenario(team(4), chip=chip(big, "0-1"), program=PROGRAMS, counters=counters))
    assert watched.masked() == []
    assert "`hmpd tune`" in watched.insight("worker").advice


@pytest.mark.parametrize("counters", PMUS)
@pytest.mark.parametrize("seed", range(3))
def test_no_mask_crowds_a_team_that_outranks_its_neighbours(counters, seed):
    others = {"program": "mild", "copies": 4, "nice": 19}
    mix = scenario(team(4), others, chip=chip("2-3", "0-1"), program=PROGRAMS, counters=counters)
    for decision in watch(mix, seed).decisions:
        workers = [t for t in decision.sample.threads if t.program == "worker"]
        before = Counter(t.cpu >= 2 for t in workers)
        after = Counter(min(decision.masks.get(t.tid, [t.cpu])) >= 2 for t in workers)
        assert all(count <= max(2, before[big]) for big, count in after.items())


@pytest.mark.parametrize("counters", PMUS)
def test_a_team_on_the_big_cores_is_parted_for_two_intervals_at_most(counters):
    late = [{"program": name, "start_s": 3} for name in ("keen", "mild")]
    mix = scenario(team(2), *late, chip=chip("2-3", "0-1"), program=PROGRAMS, counters=counters)
    watched = watch(mix)
    places = [
        {t.cpu >= 2 for t in d.sample.threads if t.program == "worker"} for d in watched.decisions
    ]
    assert places.count({True, False}) <= 2
    assert watched.on_big("worker", start=15) == 1


@pytest.mark.parametrize("name", ["pool", "small-caches"])
def test_independent_workers_are_not_taken_for_a_team(name):
    mix = load_scenario(name)
    watched = watch(mix, seed=1)
    insights = [watched.policy.explain(t.tid) for t in watched.decisions[-1].sample.threads]
    assert not any("as one" in insight.why or insight.advice for insight in insights)
    assert watched.result.score > 0.995 * run(mix, "oracle", 1).score


def test_the_last_of_many_teams_is_tried_too():
    idlers = {"program": "mild", "threads": 2, "copies": 5, "sync": "spin"}
    mix = scenario(idlers, team(2, start_s=2), chip=chip("10-11", "0-9"), program=PROGRAMS)
    assert watch(mix).on_big("worker", start=60) == 1


@pytest.mark.parametrize("counters", PMUS)
@pytest.mark.parametrize("seed", range(2))
def test_a_team_that_cannot_be_united_takes_no_core_from_others(counters, seed):
    mix = scenario(team(3), "mild", chip=chip("2-3", "0-1"), program=PROGRAMS, counters=counters)
    ours = run(mix, "cmac", seed)
    assert ours.score >= 0.995 * run(mix, "kernel", seed).score
    assert ours.moves <= 6
