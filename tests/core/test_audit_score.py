import pytest

from hmpd.core.audit_score import Scorer
from hmpd.model import Sample
from hmpd.ports import Snapshot
from tests.support.toy_machine import machine_of, thread

SPEEDS = (100, 50, 45)  # on each class; capacity would put the last at 33


def window(cpu):
    threads = [thread(1, cpu, progress=SPEEDS[cpu])]
    return [Snapshot(Sample(0, 1.0, threads), threads, {}, {}, acting=True)] * 2


@pytest.mark.parametrize("visited", [0, 1])
def test_one_visit_to_any_faster_class_replaces_the_guess_from_capacity(visited):
    scorer = Scorer(machine_of(1, 1, 1))
    scorer.score(window(2), window(visited), window(2))
    at_home = scorer.score(window(2), window(2), window(2))
    assert (at_home.policy, at_home.kernel) == pytest.approx((2 * 0.45, 2 * 0.45))
