"""The oracle, the static mappings, and the runs that score them."""

from dataclasses import replace
from itertools import product

import pytest
from pytest import approx

from hmpd.errors import HmpdError, InputError
from hmpd.ports import Policy
from hmpd_sim import Simulator, bundled, load_scenario, run, settings_for
from tests.support.scenarios import chip, scenario, steady


def shortened(name, intervals):
    case = load_scenario(name)
    duration_s = intervals * case.interval_s
    early = tuple(process for process in case.process if process.start_s < duration_s)
    return replace(case, duration_s=duration_s, process=early)


def test_the_static_mappings_are_the_best_the_mean_and_the_worst():
    case = scenario("keen", "mild", duration_s=500)
    kinds = ("static", "static-best", "static-average", "static-worst")
    speedups = [run(case, kind).weighted_speedup for kind in kinds]
    assert speedups == approx([1.75, 1.75, 1.5, 1.25], abs=0.002)


def test_among_too_many_mappings_the_best_and_worst_are_still_found():
    processes = [{"program": name, "copies": 6} for name in ("keen", "mild")]
    case = scenario(*processes, chip=chip("6-11", "0-5"), duration_s=3)

    def settled(kind):
        speedups = []
        run(case, kind, watch=lambda _, simulator: speedups.append(simulator.speedup))
        return speedups[-1]

    assert (settled("static"), settled("static-worst")) == approx((10.5, 7.5))


def test_the_oracle_follows_phases_where_no_static_mapping_can():
    halves = [steady(little, seconds=10)["phase"][0] for little in (0.25, 1)]
    case = scenario("p", "mild", program={"p": {"phase": halves}, "mild": steady(0.75)})
    assert run(case, "oracle").weighted_speedup == approx(1.875, abs=0.02)
    assert run(case, "static").weighted_speedup < 1.77


def test_the_oracle_does_not_make_a_move_that_cannot_pay():
    program = {"keen": steady(0.5), "mild": steady(0.51)}
    case = scenario("keen", "mild", program=program, kernel={"reshuffle": 0, "move_s": 0.5})
    assert {run(case, "oracle", seed).moves for seed in range(6)} == {0}


@pytest.mark.parametrize(
    "processes",
    [
        ["keen", "mild", "keen", "mild", "mild"],
        [{"program": "keen", "threads": 2, "sync": "spin"}, "keen", "mild"],
        [{"program": "mild", "threads": 3, "sync": "block"}, "keen"],
        [{"program": "keen", "demand": 0.2, "copies": 2}, "keen", "mild", "mild"],
        [{"program": "keen", "nice": 10, "copies": 2}, {"program": "mild", "copies": 2}],
    ],
)
def test_the_oracle_finds_what_trying_every_placement_finds(processes):
    case = scenario(*processes, chip=chip("2-3", "0-1"), duration_s=3)
    simulator = Simulator(case)
    threads = simulator.awake

    def value(cpus):
        flows = simulator.hardware.flows(threads, cpus)
        pairs = zip(flows, threads, strict=True)
        return sum(flow.work / t.process.demand * t.priority for flow, t in pairs)

    best = max(map(value, product(range(4), repeat=len(threads))))
    for seed in range(4):
        chosen = []
        run(case, "oracle", seed, watch=lambda _, s: chosen.append([t.cpu for t in s.awake]))  # noqa: B023
        assert value(chosen[-1]) == approx(best)


def test_the_oracle_takes_turns_for_fairness():
    case = scenario("keen", "mild", settings={"learning": {"objective": "fairness"}})
    # Keen is on big 3/4 of the time: 0.25 + 0.75 * 3/4 = 0.75 + 0.25 * 1/4.
    assert run(case, "oracle").score == approx(0.8125, abs=0.01)


def test_the_oracle_saves_power_for_efficiency():
    case = scenario("mild", settings={"learning": {"objective": "efficiency"}}, duration_s=1000)
    assert run(case, "kernel").score == approx(0.5)
    assert run(case, "oracle").score == approx(3, rel=0.01)


def test_priorities_come_from_nice_cgroups_and_rules():
    process = {"program": "keen", "nice": -1, "cpu_weight": 200}
    case = scenario(process, settings={"rule": [{"program": "keen", "weight": 3}]})
    result = run(case, "kernel")
    assert (result.weighted_speedup, result.score) == approx((1, 1.25 * 2 * 3))


@pytest.mark.parametrize("name", bundled())
def test_the_oracle_is_never_below_the_kernel(name):
    case = shortened(name, 60)
    assert run(case, "oracle", 3).score >= run(case, "kernel", 3).score - 1e-9


def test_a_run_repeats_exactly_and_the_kernel_makes_no_moves():
    case = shortened("service", 30)
    assert run(case, "cmac", 5) == run(case, "cmac", 5) != run(case, "cmac", 6)
    assert run(case, "kernel", 5).moves == 0


def test_settled_moves_are_a_thread_minute_in_the_second_half():
    class Restless(Policy):
        def decide(self, snapshot):
            return {t.tid: frozenset({1 - t.cpu}) for t in snapshot.movable}

    case = scenario("keen", "mild")
    result = run(case, Restless(case.chip.machine, case.settings))
    assert (result.moves, result.settled_moves) == (200, approx(60))


def test_a_policy_that_fails_is_not_scored():
    class Broken(Policy):
        def decide(self, snapshot):
            return 1 / 0

    case = scenario("keen")
    with pytest.raises(HmpdError, match="failed at 1 s: ZeroDivisionError"):
        run(case, Broken(case.chip.machine, case.settings))


def test_the_settings_get_the_interval_and_the_watts_of_the_chip():
    settings = settings_for(scenario("keen", interval_s=1e-3, chip=chip(base_watts=3)), "cmac", 7)
    assert (settings.daemon.interval, settings.learning.seed) == (1e-3, 7)
    assert settings.power.watts == {"big": 2, "little": 0.25}
    assert settings.power.base_watts == 3
    no_watts = {"classes": [{"cpus": "1"}, {"cpus": "0"}]}
    case = scenario("keen", chip=no_watts, settings={"learning": {"objective": "efficiency"}})
    with pytest.raises(InputError, match="needs `watts`"):
        run(case, "kernel")
