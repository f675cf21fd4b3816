"""Sorts the threads that may be touched into orders to carry out and threads for the policy."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from hmpd.config import IGNORE, LEARN
from hmpd.core.rules import Rules
from hmpd.model import CpuSet, Machine, Reason, Sample, ThreadSample

NICE_STEP = 1.25  # the kernel's ratio of weights between neighbouring nice values
IDLE_WEIGHT = 3 / 1024  # the kernel's for SCHED_IDLE, whatever the nice value


class Selection(NamedTuple):
    movable: list[ThreadSample]
    weights: dict[int, float]
    orders: dict[int, CpuSet]
    reasons: dict[int, Reason]


def select(
    sample: Sample, touchable: Iterable[ThreadSample], rules: Rules, machine: Machine
) -> Selection:
    movable, weights, orders, reasons = selection = Selection([], {}, {}, {})
    # The leader speaks for the user; some programs renice their own workers. A leader that
    # sleeps is not in the sample, so every source of samples also gives its nice to its threads.
    leader_nice = {t.pid: t.nice for t in sample.threads if t.tid == t.pid}
    for thread in touchable:
        rule = rules.match(thread)
        place = thread.pin or (rule.place if rule else LEARN)
        if place == IGNORE:
            reasons[thread.tid] = Reason.IGNORED
        elif _confined(thread, place, machine):
            reasons[thread.tid] = Reason.CPUSET
        elif place == LEARN:
            movable.append(thread)
            idle = thread.sched_policy == os.SCHED_IDLE
            own = IDLE_WEIGHT if idle else NICE_STEP ** -leader_nice.get(thread.pid, thread.nice)
            weights[thread.tid] = own * thread.cpu_weight / 100 * (rule.weight if rule else 1)
        else:
            reasons[thread.tid] = Reason.MANUAL if thread.pin else Reason.RULE
            if core := machine.named.get(place):  # hotplug can take a whole class away
                orders[thread.tid] = core.cpus
    return selection


def _confined(thread: ThreadSample, place: str, machine: Machine) -> bool:
    """Whether its cpuset rules out the ordered class, or leaves the policy no choice."""
    if thread.cpuset is None:
        return False
    reachable = [core.name for core in machine.classes if core.cpus & thread.cpuset]
    return len(reachable) < 2 if place == LEARN else place not in reachable
