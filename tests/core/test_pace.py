from math import inf

import pytest

from hmpd.config import Rule, Settings
from hmpd.core.loop import Loop
from hmpd.model import Attention, Sample
from hmpd.ports import Policy
from tests.support.toy_machine import SECOND, machine_of, thread


class Settled(Policy):
    def attention(self):
        return Attention(inf)


@pytest.mark.parametrize(("age_s", "pace"), [(2, 1), (60, inf)])
def test_intervals_stay_short_while_a_rule_holds_a_young_process(age_s, pace):
    loop = Loop(Settled(machine_of(1, 1), Settings(rule=(Rule(program="p1", place="little"),))))
    held = thread(1, 0, start_ns=(100 - age_s) * SECOND)
    assert loop.step(Sample(100.0, 1.0, [held])).attention.pace == pace
