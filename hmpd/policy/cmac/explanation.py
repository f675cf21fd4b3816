"""What the learner believes and why it acted, in words and figures for people."""

from collections.abc import Sequence
from enum import Enum
from math import exp, sqrt

from hmpd.model import Machine
from hmpd.policy.cmac.tables import SPREAD, Belief


class Why(Enum):
    ONE_CLASS = "This machine has one class of core, so there is nothing to choose."
    QUIET = "It is not busy enough for its core to matter."
    NEW = "It has not been busy for long enough to be worth moving."
    LAUNCHER = "Its process starts other programs, which would inherit a mask."
    QUOTA = "Its cgroup's quota (CPUQuota=, cpu.max) holds it back, so it is left to the kernel."
    BANNED = "It is left to the kernel: {harm}."
    WATCHED = "It is only watched for now."
    BLIND = "With neither counters nor progress reports, its speedup is a guess from capacities."
    STAYS = "It stays on {here}: no exchange with a thread on another class would gain anything."
    HELD = "It is held on {here}, because the kernel would move it to where it is worth less."
    EXPLORES = "It goes to {there} to measure its speed there, which could change who gets what."
    PROMOTED = "It goes to {there}, where it is worth more than the thread that makes room."
    DEMOTED = "It goes to {there}, where it loses less than another thread gains by its core."
    TO_IDLE = "It goes to {there}, which has an idle core that suits it better."
    PUT_BACK = "It goes back to {there}, where the kernel had it: {harm}."


def speedups(machine: Machine, beliefs: Sequence[Belief]) -> dict[str, float]:
    """By class, against the slowest."""
    pairs = zip(machine.classes, beliefs, strict=True)
    return {core.name: exp(belief.mean - beliefs[-1].mean) for core, belief in pairs}


def confidence(beliefs: Sequence[Belief]) -> float:
    """The share of a newcomer's uncertainty that is gone, on the class least known."""
    unknown = sum(spread**2 for spread in SPREAD)
    return max(0.0, 1 - sqrt(max(belief.variance for belief in beliefs) / unknown))
