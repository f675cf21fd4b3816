from math import nan

import numpy as np
import pytest

from hmpd.policy.cmac.learn.features import PER_CYCLE, program_key, state_keys
from hmpd.policy.cmac.learn.saved import complete_model
from hmpd.policy.cmac.learn.tables import FINER, PHASE, Tables
from hmpd.policy.cmac.tuning import PROTECTED_S, TABLE_SIZE, TABLE_SPREAD

STATE, SIBLING_PHASE, STRANGER = (1, 2, 3, 4, 5), (1, 2, 3, 14, 15), (1, 12, 13, 14, 15)
NOTHING = np.zeros((1, 2, 5))


def lesson(target, stddev=0.02, trend=0.0):
    targets = np.full(5, float(target))
    targets[:PHASE] -= trend
    return np.array([[1 / (stddev**2 + FINER), targets]])


class Taught:
    def __init__(self, *lessons):
        self.model = complete_model({}, 2)
        self.tables = Tables(self.model)
        self.model["clock"] += 1
        for each in lessons:
            self.train(each)

    def train(self, new, old=NOTHING, state=STATE):
        self.tables.train(np.array([state]), np.array([1]), new, old, np.zeros(1))

    def estimate(self, state=STATE, action=1, prior=0.0, trend=0.0):
        found = self.tables.estimate(np.array(state), np.array(action), prior, trend)
        return tuple(map(float, found[:2]))


def test_a_blank_entry_is_the_prior_plus_the_trend_with_all_of_the_variance():
    expected = 0.8, sum(np.square(TABLE_SPREAD))
    assert Taught().estimate(prior=0.7, trend=0.1) == pytest.approx(expected)


def test_a_lesson_counts_for_less_the_fewer_tables_a_state_shares_with_it():
    taught = Taught(lesson(0.5))
    means = [taught.estimate(state)[0] for state in (STATE, SIBLING_PHASE, STRANGER)]
    assert means[0] == pytest.approx(0.5, abs=0.02)
    assert means[0] > means[1] > means[2] > 0
    assert taught.estimate(action=2)[0] == 0


def test_a_measured_phase_keeps_its_value_when_the_trend_changes():
    taught = Taught(*[lesson(0.5, trend=0.3)] * 5)
    assert taught.estimate(trend=-0.3)[0] == pytest.approx(0.5, abs=0.01)


def test_a_revised_lesson_leaves_no_trace_of_its_first_form():
    wrong, right = lesson(-2, 0.05, trend=0.2), lesson(0.6, 0.03)
    revised = Taught(lesson(0.5), wrong)
    revised.train(right, old=wrong)
    assert revised.estimate() == pytest.approx(Taught(lesson(0.5), right).estimate(), rel=1e-3)


def test_lessons_for_one_entry_in_one_batch_all_count():
    lessons, together = [lesson(0.2), lesson(0.6, 0.04)], Taught()
    both = np.concatenate(lessons)
    together.tables.train(np.array([STATE] * 2), np.ones(2, int), both, 0 * both, np.zeros(2))
    assert together.estimate() == pytest.approx(Taught(*lessons).estimate(), rel=1e-3)


def test_a_colliding_key_reads_as_unknown():
    colliding = [key + TABLE_SIZE for key in STATE]
    assert Taught(lesson(0.5)).estimate(colliding) == Taught().estimate(colliding)


@pytest.mark.parametrize(("age_s", "survives"), [(0, True), (PROTECTED_S, False)])
def test_reports_evict_only_stale_entries(age_s, survives):
    taught = Taught(lesson(0.5))
    taught.model["clock"] += age_s
    taught.train(lesson(9), state=[0, 0, *(key + TABLE_SIZE for key in STATE[2:])])
    assert (taught.estimate()[0] > 0.4) == survives


def test_an_entry_does_not_fade():
    taught = Taught(lesson(0.5))
    young = taught.estimate()
    taught.model["clock"] += 30 * 86400
    assert taught.estimate() == young


def test_keys_never_change_since_saved_models_depend_on_them():
    name = 1000, "ffmpeg", "worker"
    assert (program_key(name), *state_keys(name, 1, 0, PER_CYCLE, True, [0.4, -6.0, nan])) == (
        1453277429652908175,
        1339153190940739573,
        1697546147709413588,
        1247476659516592176,
        941385595067788127,
        551791327020884433,
    )
