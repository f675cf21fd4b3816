"""What the learner believes and why it acted, in words and figures for people."""

from enum import Enum
from math import hypot

from hmpd.model import Machine
from hmpd.policy.cmac.tables import SPREAD
from hmpd.policy.cmac.track import Outlook


class Why(Enum):
    ONE_CLASS = "This machine has one class of core, so there is nothing to choose."
    QUIET = "It is not busy enough for its core to matter."
    NEW = "It has not been busy for long enough to be worth moving."
    LAUNCHER = "Its process starts other programs, which would inherit a mask."
    QUOTA = "Its cgroup's quota (CPUQuota=, cpu.max) holds it back, so it is left to the kernel."
    BANNED = "It is left to the kernel: {harm}."
    WATCHED = "It is only watched for now."
    BLIND = "With neither counters nor progress reports, its speedup cannot be measured."
    STAYS = "It stays on {here}: no exchange with a thread on another class would gain anything."
    HELD = "It is held on {here}, because the kernel would move it to where it is worth less."
    EXPLORES = "It goes to {there} to measure its speed there, which could change who gets what."
    PROMOTED = "It goes to {there}, where it is worth more than the thread that makes room."
    DEMOTED = "It goes to {there}, where it loses less than another thread gains by its core."
    TO_IDLE = "It goes to {there}, which has an idle core that suits it better."
    GROUPED = "Its process is placed as one, and it belongs on {there}: {harm}."


def speedups(machine: Machine, outlook: Outlook) -> dict[str, float]:
    """By class, against the slowest."""
    pairs = zip(machine.classes, outlook.speeds, strict=True)
    return {core.name: speed / outlook.speeds[-1] for core, speed in pairs}


def confidence(deviation: float) -> float:
    """The share of a newcomer's uncertainty that is gone."""
    return max(0.0, 1 - deviation / hypot(*SPREAD))
