import os

import pytest

from hmpd.config import DaemonSettings
from hmpd.model import Attention, Decision, Mode, Sample, ThreadSample
from hmpd.service.interval import Pace
from hmpd.service.parking import Parking
from tests.support.scripted_process import ALL, BIG, LITTLE, mask, needs_two_cpus


def pass_intervals(pace, costs, share=1.0, wanted=1.0):
    """The lengths chosen after intervals that cost so much, with one thread so busy."""
    lengths = []
    for cost in costs:
        length = pace.next_interval()[0]
        thread = ThreadSample(1, 1, "p", "t", 0, int(share * length * 1e9), 0)
        pace.update(
            Decision(Sample(0, length, [thread]), {}, {}, Mode.ACTIVE, (), Attention(wanted)), cost
        )
        lengths.append(pace.next_interval()[0])
    return lengths


def test_a_dear_start_or_save_does_not_lengthen_the_interval():
    costs = [0.5, *[0.002] * 10, 0.3, 0.002]
    assert set(pass_intervals(Pace(DaemonSettings(interval=0.25)), costs)) == {0.25}


def test_the_interval_follows_the_cost_up_and_down():
    pace = Pace(DaemonSettings(cpu_budget=0.02))
    assert 0.015 < 0.1 / pass_intervals(pace, [0.1] * 8)[-1] <= 0.02
    assert pace.next_interval()[1] == "budget"
    pass_intervals(pace, [0.001] * 8)
    assert pace.next_interval() == (1.0, "configured")


@pytest.mark.parametrize(("wanted", "length"), [(0.25, 0.25), (0, 0.1), (4, 4), (100, 8)])
def test_the_policy_sets_the_pace_within_bounds(wanted, length):
    pace = Pace(DaemonSettings())
    pass_intervals(pace, [0.001] * 5, wanted=wanted)
    assert pace.next_interval() == (length, "policy")


def test_a_client_keeps_the_interval_short_for_a_while():
    pace = Pace(DaemonSettings())
    pace.rouse()
    assert pass_intervals(pace, [0] * 4, wanted=8) == [1, 1, 8, 8]


def test_the_budget_allows_a_burst_but_holds_on_average():
    lengths = pass_intervals(Pace(DaemonSettings()), [0.014] * 200, wanted=0.25)
    assert lengths[:8] == [0.25] * 8
    assert 0.017 < 0.014 * 200 / sum(lengths) <= 0.02


def test_an_arrival_need_not_wait_for_the_budget_but_a_storm_of_them_must():
    pace = Pace(DaemonSettings())
    assert pass_intervals(pace, [0.1] * 50)[-1] > 5
    assert pace.shortest_interval() == 0.05
    for _ in range(50):
        sample = Sample(0, pace.shortest_interval(), [])
        pace.update(Decision(sample, {}, {}, Mode.ACTIVE, ()), 0.1)
    assert 0.1 / pace.shortest_interval() <= 0.02


def test_idleness_doubles_the_interval_and_work_ends_that_at_once():
    pace = Pace(DaemonSettings())
    assert pass_intervals(pace, [0] * 7, share=0.01) == [1, 1, 1, 2, 4, 8, 8]
    assert pace.idle
    assert pass_intervals(pace, [0], share=0.2) == [1]
    assert not pace.idle


def test_idleness_never_shortens_a_long_interval():
    assert set(pass_intervals(Pace(DaemonSettings(interval=30)), [0] * 3, share=0)) == {30}


@needs_two_cpus
@pytest.mark.parametrize(("given", "parked"), [(ALL, LITTLE), (BIG, BIG)])
def test_parking_keeps_within_the_mask_that_the_daemon_was_given(given, parked):
    parking = Parking()
    os.sched_setaffinity(0, given)
    try:
        for _ in range(2):
            parking.park(LITTLE)
        assert mask(0) == parked
        parking.leave(ALL)
        assert mask(0) == given
    finally:
        os.sched_setaffinity(0, ALL)
