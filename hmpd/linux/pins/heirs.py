"""Finds the threads that have inherited a mask of ours.

Ids are handed out in order, so a sweep need look only at those given since the last one, and
costs next to nothing on a machine that starts nothing.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hmpd.linux.kernel import Kernel
from hmpd.linux.pins.ancestry import Ancestry
from hmpd.linux.pins.ledger import Pin

FORK_NS = 250_000_000
"""How long a fork may take. It copies the mask first, and shows the child last."""

_MAX_NEW_IDS = 20_000  # past this, listing every thread is cheaper
_MAX_CATCH_UPS = 8


class _Mark(NamedTuple):
    time_ns: int
    last_id: int
    forks: int


class Heirs:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._marks: deque[_Mark] = deque()  # the oldest is where the next sweep begins
        self._bounded = False  # whether all heirs from before that mark are known

    def begin(self) -> None:
        """Note that no heir exists yet."""
        self._marks, self._bounded = deque([self._mark()]), True

    def none_born(self) -> bool:
        """Whether no id has been given out since all heirs were known. Ids that have gone all the
        way round to the same one are caught when the next is given."""
        return self._bounded and self._kernel.last_id() == self._marks[0].last_id

    def find(self, pins: Sequence[Pin]) -> list[Pin]:
        """Entries for the heirs that have none. Without `begin`, it looks at every thread."""
        kernel, mark = self._kernel, self._mark()
        online = kernel.online()
        # A thread with every CPU has nothing of ours, unless hotplug is hiding the difference.
        hidden = any(pin.new & online in (online, frozenset()) for pin in pins)
        ancestry = Ancestry(kernel, pins)
        heirs = []
        for tid in self._newcomers(mark):
            mask = kernel.affinity(tid)
            if mask is not None and (hidden or mask != online):
                heirs += ancestry.entries(tid)
        self._marks.append(mark)
        return heirs

    def cleared(self, pins: Sequence[Pin]) -> list[Pin]:
        """After a sweep that found no heir: the entries that can still have one."""
        swept_ns = self._marks[-1].time_ns
        # One look at an heir is not enough: it may be visiting other CPUs just then.
        self._bounded |= swept_ns - self._marks[0].time_ns > FORK_NS
        while len(self._marks) > 1 and self._marks[1].time_ns < swept_ns - FORK_NS:
            self._marks.popleft()
            for pin in pins:
                pin.since_ns = max(pin.since_ns, self._marks[0].time_ns)
        return [pin for pin in pins if pin.until_ns is None or pin.until_ns >= swept_ns]

    def _mark(self) -> _Mark:
        return _Mark(self._kernel.now_ns(), self._kernel.last_id(), self._kernel.totals().forks)

    def _newcomers(self, mark: _Mark) -> Iterator[int]:
        """The ids given out lately, and then those given out meanwhile."""
        kernel = self._kernel
        first = self._marks[0] if self._bounded else None
        if first and mark.forks - first.forks <= mark.last_id - first.last_id <= _MAX_NEW_IDS:
            yield from range(first.last_id + 1, mark.last_id + 1)
        else:  # the ids may have wrapped round
            for pid in kernel.pids():
                yield from kernel.tids(pid)
        seen = mark.last_id
        for _ in range(_MAX_CATCH_UPS):
            if not seen < (last := kernel.last_id()) <= seen + _MAX_NEW_IDS:
                break
            yield from range(seen + 1, last + 1)
            seen = last
