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
    rules.update(sample)
    match = rules.match
    for thread in touchable:
        rule = match(thread)
        place = thread.pin or (rule.place if rule else LEARN)
        if place == IGNORE:
            reasons[thread.tid] = Reason.IGNORED
        elif thread.cpuset is not None and _confined(thread.cpuset, place, machine):
            reasons[thread.tid] = Reason.CPUSET
        elif place == LEARN:
            movable.append(thread)
            weights[thread.tid] = weight_of(thread) * (rule.weight if rule else 1)
        else:
            reasons[thread.tid] = Reason.MANUAL if thread.pin else Reason.RULE
            if core := machine.named.get(place):  # hotplug can take a whole class away
                orders[thread.tid] = core.cpus
    return selection


def weight_of(thread: ThreadSample) -> float:
    """The kernel's scheduling weight for a thread, from its nice and its cgroup. 1 is normal."""
    own = IDLE_WEIGHT if thread.sched_policy == os.SCHED_IDLE else NICE_STEP**-thread.nice
    return own * thread.cpu_weight / 100


def _confined(cpuset: CpuSet, place: str, machine: Machine) -> bool:
    """Whether a cpuset rules out the ordered class, or leaves the policy no choice."""
    reachable = [core.name for core in machine.classes if core.cpus & cpuset]
    return len(reachable) < 2 if place == LEARN else place not in reachable
