"""Gives the kernel a turn now and then, and measures the policy against it."""

from collections.abc import Sequence
from typing import NamedTuple

from hmpd.config import Settings
from hmpd.model import Machine, Masks, Mode, Notice
from hmpd.ports import Snapshot
from hmpd.stats import Estimate


class Turn(NamedTuple):
    mode: Mode  # ACTIVE, AUDIT or STOOD_DOWN
    masks: Masks  # what stands in for the policy's masks when the mode is not ACTIVE
    notices: Sequence[Notice] = ()


class Finding(NamedTuple):
    gain: Estimate | None  # 0.04 is 4% more work than under the kernel alone
    counted: str
    trials: int

    @property
    def sentence(self) -> str:
        return "not enough evidence yet"


class Audit:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine, self.settings = machine, settings

    def turn(self, snapshot: Snapshot) -> Turn:
        return Turn(Mode.ACTIVE, {})

    def finding(self) -> Finding:
        return Finding(None, "nothing", 0)
