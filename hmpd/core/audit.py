"""Gives the kernel a turn now and then, and measures the policy against it."""

from collections.abc import Sequence
from typing import NamedTuple

from hmpd.config import Settings
from hmpd.model import Machine, Masks, Mode, Notice
from hmpd.ports import Snapshot


class Turn(NamedTuple):
    mode: Mode  # ACTIVE, AUDIT or STOOD_DOWN
    masks: Masks  # what stands in for the policy's masks when the mode is not ACTIVE
    notices: Sequence[Notice] = ()


class Audit:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine, self.settings = machine, settings

    def turn(self, snapshot: Snapshot) -> Turn:
        return Turn(Mode.ACTIVE, {})
