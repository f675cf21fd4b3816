import os

import pytest

from hmpd.config import DaemonSettings
from hmpd.model import Decision, Mode, Sample, ThreadSample
from hmpd.service.pace import Pace, Parking
from tests.support.puppet import ALL, BIG, LITTLE, mask, needs_two_cpus


def pass_intervals(pace, costs, share=1.0):
    """The lengths chosen after intervals that cost so much, with one thread so busy."""
    lengths = []
    for cost in costs:
        length = pace.next_interval()[0]
        thread = ThreadSample(1, 1, "p", "t", 0, int(share * length * 1e9), 0)
        pace.update(Decision(Sample(0, length, [thread]), {}, {}, Mode.ACTIVE, ()), cost)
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
