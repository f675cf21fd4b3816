import numpy as np
import pytest

from hmpd.policy.cmac import tables as module
from hmpd.policy.cmac.features import UNITS, program_key, state_keys
from hmpd.policy.cmac.tables import SIZE, SPREAD, Lesson, Tables

STATE, SIBLING_PHASE, STRANGER = (1, 2, 3, 4, 5), (1, 2, 3, 14, 15), (1, 12, 13, 14, 15)


def taught(target=0.5, times=1, state=STATE, trend=0.0):
    tables = Tables()
    for _ in range(times):
        tables.train(Lesson(state, 1, target, 0.02**2, trend), trusted=True)
    return tables


def test_a_blank_entry_is_the_prior_plus_the_trend_with_all_of_the_doubt():
    assert Tables().estimate(STATE, 1, 0.7, 0.1) == pytest.approx((0.8, sum(np.square(SPREAD))))


def test_a_lesson_counts_for_less_the_fewer_tables_a_state_shares_with_it():
    tables = taught()
    means = [tables.estimate(s, 1, 0, 0)[0] for s in (STATE, SIBLING_PHASE, STRANGER)]
    assert means[0] == pytest.approx(0.5, abs=0.02)
    assert means[0] > means[1] > means[2] > 0
    assert tables.estimate(STATE, 2, 0, 0)[0] == 0


def test_a_measured_phase_keeps_its_value_when_the_trend_changes():
    tables = taught(times=5, trend=0.3)
    assert tables.estimate(STATE, 1, 0, -0.3)[0] == pytest.approx(0.5, abs=0.01)


def test_a_retracted_lesson_leaves_no_trace():
    tables, wrong = taught(), Lesson(STATE, 1, -2.0, 0.05**2, 0.2)
    before = tables.estimate(STATE, 1, 0, 0)
    tables.train(wrong, trusted=True)
    assert tables.estimate(STATE, 1, 0, 0) != pytest.approx(before, rel=1e-3)
    tables.retract(wrong)
    assert tables.estimate(STATE, 1, 0, 0) == pytest.approx(before, rel=1e-3)


def test_a_colliding_key_reads_as_unknown():
    colliding = [key + SIZE for key in STATE]
    assert taught().estimate(colliding, 1, 0, 0) == Tables().estimate(colliding, 1, 0, 0)


@pytest.mark.parametrize(("age", "survives"), [(0, True), (module.FRESH, False)])
def test_reports_evict_only_stale_entries(age, survives):
    tables = taught()
    tables.clock += age
    tables.train(Lesson([key + SIZE for key in STATE], 1, 9.0, 0.01, 0.0), trusted=False)
    assert (tables.estimate(STATE, 1, 0, 0)[0] > 0.4) == survives


def test_doubt_grows_with_age():
    tables = taught()
    young = tables.estimate(STATE, 1, 0, 0)[1]
    tables.clock += 86400
    assert tables.estimate(STATE, 1, 0, 0)[1] > 10 * young


def test_keys_never_change_since_saved_models_depend_on_them():
    program = program_key(1000, "ffmpeg", "worker")
    keys = state_keys(program, 1, 0, UNITS[False, True], True, [0.4, -6.0, None])
    assert (program, *keys) == (
        1453277429652908175,
        1339153190940739573,
        1697546147709413588,
        1247476659516592176,
        941385595067788127,
        551791327020884433,
    )
