"""Priorities, fairness and efficiency."""

import pytest

from hmpd.errors import InputError
from hmpd_sim import run
from tests.support.scenarios import scenario, steady
from tests.support.watching import watch


def aiming_at(objective):
    return {"learning": {"objective": objective}}


@pytest.mark.parametrize(
    ("keen", "settings"),
    [
        ({"nice": 10}, {}),
        ({"cpu_weight": 10}, {}),
        ({}, {"rule": [{"program": "mild", "weight": 10}]}),
    ],
)
@pytest.mark.parametrize("seed", range(2))
def test_a_background_job_does_not_take_the_big_core_for_gaining_more(keen, settings, seed):
    watched = watch(scenario({"program": "keen", **keen}, "mild", settings=settings), seed)
    assert watched.on_big("mild", start=10) == 1


def test_a_small_priority_does_not_outweigh_a_large_gain():
    assert watch(scenario({"program": "keen", "nice": 1}, "mild")).on_big("keen", start=10) == 1


def test_fairness_evens_out_slowdowns_by_turns():
    watched = watch(scenario("keen", "mild", settings=aiming_at("fairness"), duration_s=600))
    # With three quarters of the turns for `keen`, both run at 0.8125 of their best.
    assert watched.on_big("keen") == pytest.approx(0.75, abs=0.1)
    assert watched.result.slowest == pytest.approx(0.8125, abs=0.06)


@pytest.mark.parametrize(("little", "share"), [(0.5, 0), (0.1, 1)])
def test_efficiency_uses_the_big_core_only_where_it_does_more_work_a_joule(little, share):
    # The big core draws eight times as much.
    mix = scenario("job", program={"job": steady(little)}, settings=aiming_at("efficiency"))
    assert watch(mix).on_big("job", start=10) == pytest.approx(share, abs=0.1)


def test_efficiency_is_refused_without_watts():
    chip = {"classes": [{"cpus": "1"}, {"cpus": "0", "capacity": 400}]}
    with pytest.raises(InputError, match="watts"):
        run(scenario("keen", chip=chip, settings=aiming_at("efficiency")))
