import csv

import pytest

from hmpd_sim import Simulator, load_scenario, run
from hmpd_sim.experiments.workloads import MIXES, PAIRS, TILES_PAIRS, Workload
from hmpd_sim.world import spec2006
from hmpd_sim.world.workload import stages_of


def test_the_workloads_are_the_published_ones():
    assert (len(spec2006.MODELS), len(set(PAIRS)), len(set(MIXES))) == (15, 105, 12)
    assert len(set(TILES_PAIRS)) == 68
    assert {name for pair in TILES_PAIRS for name in pair} == {*spec2006.MODELS} - {"h264", "perl"}


@pytest.mark.parametrize("name", spec2006.MODELS)
def test_the_phases_of_a_program_add_up_to_its_ratio(name):
    scenario = load_scenario("one-big-one-little")
    stages = stages_of(scenario.program[name], scenario.chip)
    big, little = (sum(s.instructions / s.ipc[rank] for s in stages) for rank in (0, 1))
    assert len(stages) > 1
    assert little / big == pytest.approx(spec2006.MODELS[name].ipc_ratio)


def test_the_measured_figures_are_those_of_their_source(shared):
    with (shared / "measurements/spec-cpu.csv").open() as file:
        rows = [r for r in csv.DictReader(file) if r["chip"] == "Apple M1"]
    measured = [model for model in spec2006.MODELS.values() if model.measured_on]
    assert len(measured) == 12
    for model in measured:
        own = {r["role"]: r for r in rows if r["benchmark"].endswith(f".{model.measured_on}_r")}
        ratio = float(own["big"]["ipc"]) / float(own["little"]["ipc"])
        assert model.ipc_ratio == pytest.approx(ratio, abs=0.051)
        assert model.branch_mpki == pytest.approx(float(own["big"]["branch_mpki"]), 0.14, 0.01)


def test_a_costly_switch_stalls_a_thread_for_15000_cycles():
    simulator = Simulator(Workload(("hmmer", "namd"), 10, 15_000).scenario(), seed=1)

    def instructions():
        return [c["instructions"] for t in simulator.sample().threads for c in t.counters.values()]

    simulator.apply({thread.tid: frozenset({1 - thread.cpu}) for thread in simulator.threads})
    none, half, whole = instructions(), instructions(), instructions()
    assert none == [0, 0]
    assert half == pytest.approx([count / 2 for count in whole], rel=0.15)


def test_both_finish_sooner_by_favouring_the_slower_program():
    times = [
        run(
            Workload(("hmmer", "mcf"), 20, to_completion=True, favoured=n).scenario(), "kernel"
        ).completion_s
        for n in (0, 1)
    ]
    assert times[1] < times[0] < 20 * 20e-5


def test_the_routers_threads_block_on_each_other_and_placement_matters():
    router, blocked = load_scenario("router"), []

    def watch(decision, _):
        blocked.extend(t.blocked_ns(1.0) for t in decision.sample.threads if t.program == "router")

    times = [run(router, "kernel", seed, watch=watch).completion_s for seed in range(6)]
    assert max(blocked) > 1e8
    assert run(router, "oracle").completion_s < 0.95 * max(times)
