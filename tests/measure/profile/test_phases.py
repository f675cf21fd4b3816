from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmpd.measure.profile.phases import Visit, find_phases, overall_speedups


def tours(*speeds, noise=0.0):
    random = Random(0)
    return [[Visit(speed * random.gauss(1, noise), 1.0) for speed in tour] for tour in speeds]


def test_a_steady_thread_has_one_phase_whatever_the_outliers():
    [phase] = find_phases(tours((9, 9), *[(300, 100)] * 20, (300, 20), noise=0.03), 1)
    assert phase.speedups == pytest.approx([3, 1], rel=0.03)


def test_phases_are_found_and_a_tour_that_straddles_two_is_dropped():
    crunching, streaming, straddling = [(300, 100)] * 6, [(60, 40)] * 12, [(300, 40)]
    phases = find_phases(tours(*(crunching + straddling + streaming) * 2), 0.5)
    assert [phase.speedups for phase in phases] == [[3, 1], [1.5, 1]]
    # Six half-second tours at 200 a second are two seconds of the fastest class's work.
    assert [phase.length_s for phase in phases] == pytest.approx([2, 5])
    assert overall_speedups(phases) == pytest.approx([(2 * 3 + 5 * 1.5) / 7, 1])


@given(st.lists(st.tuples(*[st.floats(1e-3, 1e12)] * 3), min_size=1, max_size=80))
def test_any_tours_give_phases_that_share_out_the_time(speeds):
    phases = find_phases(tours(*speeds), 1)
    assert sum(phase.share for phase in phases) == pytest.approx(1)
    assert overall_speedups(phases)[-1] == 1
