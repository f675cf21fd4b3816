import os

import pytest

from hmpd.config import Rule, Settings
from hmpd.core.rules import Rules
from hmpd.core.selection import select
from hmpd.model import Reason, Sample
from tests.support.toy_machine import machine_of, thread

MACHINE = machine_of(2, 2)
BIG, LITTLE = frozenset({0, 1}), frozenset({2, 3})


def selected(threads, *rules):
    sample = Sample(0, 1, threads)
    return select(sample, threads, Rules(Settings(rule=rules)), MACHINE)


@pytest.mark.parametrize(
    ("place", "fields", "reason", "order"),
    [
        ("learn", {}, None, None),
        ("learn", {"cpuset": frozenset({1, 2})}, None, None),
        ("learn", {"cpuset": LITTLE}, Reason.CPUSET, None),
        ("ignore", {}, Reason.IGNORED, None),
        ("big", {}, Reason.RULE, BIG),
        ("big", {"cpuset": LITTLE}, Reason.CPUSET, None),
        ("middle", {}, Reason.RULE, None),  # hotplug has taken the class away
        ("big", {"pin": "little"}, Reason.MANUAL, LITTLE),
        ("ignore", {"pin": "big"}, Reason.MANUAL, BIG),
    ],
)
def test_who_places_a_thread(place, fields, reason, order):
    found = selected([one := thread(1, 0, **fields)], Rule(program="p1", place=place))
    assert (found.reasons.get(1), found.orders.get(1)) == (reason, order)
    assert (found.movable, found.weights) == (([], {}) if reason else ([one], {1: 1}))


@pytest.mark.parametrize(
    ("fields", "weight"),
    [
        ({"nice": -5}, 3121 / 1024),  # the kernel's own table
        ({"nice": 10}, 110 / 1024),
        ({"nice": -5, "sched_policy": os.SCHED_IDLE}, 3 / 1024),
        ({"cpu_weight": 20}, 0.2),
        ({"uid": 7}, 4),
        ({"nice": 1, "cpu_weight": 50, "uid": 7}, 0.8 * 0.5 * 4),
    ],
)
def test_priorities_multiply(fields, weight):
    found = selected([thread(1, 0, **fields)], Rule(user=7, weight=4))
    assert found.weights[1] == pytest.approx(weight, rel=0.005)
