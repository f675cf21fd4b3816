import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmpd.linux.sampling.progress_rate import ProgressRate, Report


def intervals(reports, count, resting=True):
    """The work in each of so many seconds."""
    rate, work = ProgressRate(Report(*reports[0])), []
    for end in range(1, count + 1):
        for report in reports[1:]:
            if end - 1 < report[0] <= end:
                rate.add(Report(*report))
        work.append(rate.settle(end - 1, end, resting))
    return work


@given(st.floats(0.05, 0.45), st.floats(0.001, 0.05), st.lists(st.floats(1, 4), min_size=6))
def test_a_few_reports_give_each_intervals_own_speed(period, offset, speeds):
    def total(time):
        return sum(speeds[: int(time)]) + speeds[int(time)] * (time % 1)

    times = [t for n in range(200) if (t := offset + n * period) < 6]
    work = intervals([(time, total(time)) for time in times], 6)
    assert work == [None, *map(pytest.approx, speeds[1:6])]


@given(st.lists(st.tuples(st.floats(0, 5), st.floats(0, 1e30)), min_size=1), st.booleans())
def test_work_is_never_negative_whatever_is_claimed(reports, resting):
    reports = [(round(time, 6), total) for time, total in reports]
    assert all(w is None or 0 <= w < 1e40 for w in intervals(reports, 5, resting))


def test_no_report_is_missing_and_what_follows_is_one_intervals_work():
    reports = [(t / 4, 10 * t / 4) for t in range(1, 21) if not 8 < t <= 16]
    assert intervals(reports, 5) == [None, 10, None, None, 10]


def test_a_total_that_stands_still_is_zero_work():
    assert intervals([(t / 4, 7) for t in range(1, 9)], 2) == [None, 0]


def test_a_total_that_falls_starts_afresh():
    reports = [(t / 4, 1000 + t if t < 10 else t) for t in range(1, 17)]
    assert intervals(reports, 4) == [None, 4, None, 4]


def test_silence_is_idleness_only_for_a_thread_that_rests():
    reports = [(t / 16, t) for t in range(1, 21)]
    assert intervals(reports, 2, resting=True) == [None, 4]
    assert intervals(reports, 2, resting=False) == [None, None]


def test_one_report_an_interval_will_do():
    assert intervals([(t + 0.5, 3 * t) for t in range(4)], 4) == [None, 3, 3, 3]
