"""Moves the daemon itself to the slowest cores while the machine is idle."""

import os
from contextlib import suppress

from hmpd.cpulist import MAX_CPUS
from hmpd.model import CpuSet


class Parking:
    """Keeps the calling thread off the fast cores while they sleep."""

    def __init__(self) -> None:
        self._before: CpuSet | None = None

    def park(self, slowest: CpuSet) -> None:
        if self._before is None:
            self._before = frozenset(os.sched_getaffinity(0))
            with suppress(OSError):  # the administrator gave us none of them
                os.sched_setaffinity(0, self._before & slowest)

    def leave(self, online: CpuSet) -> None:
        if self._before is not None:
            with suppress(OSError):
                os.sched_setaffinity(0, range(MAX_CPUS) if online <= self._before else self._before)
        self._before = None
