"""Watches for a program that has saved a mask of ours, set another, and will write ours back.

Programs do that to visit each CPU in turn. A user's `taskset` looks the same until then, so the
watch ends once the other mask has stood for a while.
"""

from typing import NamedTuple

from hmpd.linux.pins.ledger import Pin
from hmpd.model import CpuSet

ONE_CPU_NS = 30 * 10**9
WIDER_NS = 2 * 10**9


class _Watch(NamedTuple):
    mask: CpuSet
    until_ns: int


class WriteBacks:
    def __init__(self) -> None:
        self._watches: dict[Pin, _Watch] = {}
        self._given_up = False

    def __contains__(self, pin: Pin) -> bool:
        return pin in self._watches

    def expected(self, pin: Pin, mask: CpuSet, now_ns: int) -> bool:
        """Whether the pin's mask may yet return to its thread, which now has `mask`."""
        watch = self._watches.get(pin, _Watch(frozenset(), 0))
        if mask != watch.mask:
            until_ns = now_ns + (ONE_CPU_NS if len(mask) == 1 else WIDER_NS)
            watch = self._watches[pin] = _Watch(mask, max(watch.until_ns, until_ns))
        return now_ns < watch.until_ns and not self._given_up

    def forget(self, pin: Pin) -> None:
        self._watches.pop(pin, None)

    def give_up(self) -> None:
        self._given_up = True
