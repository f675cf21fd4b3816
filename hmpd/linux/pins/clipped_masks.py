"""Remembers releases that fell short: before Linux 6.2, a mask loses the CPUs that are offline."""

from dataclasses import replace

from hmpd.linux.kernel import Kernel
from hmpd.linux.pins.ledger import Pin
from hmpd.model import CpuSet

_MAX_THREADS = 1024  # some CPUs never come online, so the oldest are forgotten


class ClippedMasks:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._pins: dict[int, Pin] = {}

    def get(self, tid: int) -> Pin | None:
        return self._pins.get(tid)

    def note(self, pin: Pin, online: CpuSet) -> None:
        """A thread has been released, and these CPUs were online just before."""
        kernel = self._kernel
        # If CPUs have come online since, only the mask shows whether that was before the write.
        if (now := kernel.online()) <= online or (kernel.affinity(pin.tid) or now) - online:
            online = now
        self._pins.pop(pin.tid, None)
        if online != kernel.possible:
            self._pins[pin.tid] = replace(pin, new=online - (kernel.isolated - pin.old))
        if len(self._pins) > _MAX_THREADS:
            del self._pins[next(iter(self._pins))]

    def take_short(self) -> list[Pin]:
        """Once a CPU returns, a mask that was written without it is a pin like any other."""
        if not self._pins:
            return []
        usable = self._kernel.online() - self._kernel.isolated
        short = [tid for tid, pin in self._pins.items() if not usable <= pin.new]
        return [self._pins.pop(tid) for tid in short]
