"""Makes pins and undoes them. Each is written down first, and kept until it has no heir."""

import errno
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hmpd.core.guard import FAIR_POLICIES
from hmpd.linux import ledger
from hmpd.linux.affinity import Affinity, read_affinity
from hmpd.linux.heirs import FORK_NS, Heirs
from hmpd.linux.kernel import Kernel
from hmpd.linux.ledger import Pin, Store
from hmpd.linux.procfs import TICK_NS, Stat
from hmpd.model import CpuSet, Reason

log = logging.getLogger(__name__)

NEEDS_SYS_NICE = "moving another user's threads needs CAP_SYS_NICE"

_MAX_GENERATIONS = 8  # of heirs in one sweep; the next sweep takes up any more
_MAX_CLIPPED = 1024  # threads; some CPUs never come online, so the oldest are forgotten
_POLL_S = 0.01


class Order(NamedTuple):
    pid: int
    start_ns: int
    cpus: CpuSet
    via: int | None = None  # the one of `cpus` that a new pin puts the thread on


class Setback(NamedTuple):
    """Why a thread does not have the mask that was ordered."""

    start_ns: int
    reason: Reason
    lasting: bool = True


class Keeper:
    def __init__(self, kernel: Kernel, store: Store) -> None:
        self._kernel = kernel
        self._store = store
        self._heirs = Heirs(kernel)
        self._pins: list[Pin] = []
        self._seen: dict[int, Affinity] = {}  # how each held thread looked last
        self._clipped: dict[int, Pin] = {}  # released, but only to the CPUs that were online
        self._only_uid: int | None = None
        self._said: set[str] = set()
        self.held: dict[int, Pin] = {}
        self.setbacks: dict[int, Setback] = {}  # for the next sample to take
        self.can_record = True
        self.released = 0

    def take_over(self, pins: Iterable[Pin], only_uid: int | None) -> None:
        """Become responsible for a dead daemon's pins."""
        self._pins, self._only_uid = list(pins), only_uid

    def apply(self, orders: Mapping[int, Order]) -> None:
        """Hold these masks and release all others."""
        for tid, pin in list(self.held.items()):
            if (order := orders.get(tid)) is None or order.start_ns != pin.start_ns:
                self._check(pin)
                self.held.pop(tid, None)
        if not self._pins and orders:
            self._heirs.begin()
        moves = [steps for tid, order in orders.items() if (steps := self._plan(tid, order))]
        self._pins += [pin for steps in moves for pin in steps]
        if moves or not self.can_record:
            self._record()
        unmade = []
        for steps in moves:
            unmade += steps[self._move(steps) :] if self.can_record else steps
        for pin in unmade:
            self._pins.remove(pin)
            self.held.pop(pin.tid, None)
        if not self.can_record:
            self.held.clear()
        elif unmade:
            self._update()
        if self._loose():
            self.sweep()

    def holds(self, tid: int, start_ns: int, affinity: Affinity) -> bool:
        """Whether a thread has the mask that we gave it. If it has lost that, it is let go."""
        pin = self.held.get(tid)
        if pin is None or pin.start_ns != start_ns:
            return False
        before, self._seen[tid] = self._seen[tid], affinity
        if affinity.shows(pin.new):
            return True
        del self.held[tid]
        # Hotplug can wipe a mask, and before Linux 6.2 so does every change of cpuset.
        wiped = (before.free, before.cgroup) != (affinity.free, affinity.cgroup)
        if not (wiped and affinity.unrestricted):
            self.setbacks[tid] = Setback(start_ns, Reason.TAKEN_OVER)
        return False

    def owes(self, tid: int, start_ns: int, affinity: Affinity) -> bool:
        """Whether a thread has a mask of ours that the kernel has not let us take off yet."""
        return any(
            (pin.tid, pin.start_ns) == (tid, start_ns) and affinity.shows(pin.new)
            for pin in (*self._pins, self._clipped.get(tid))
            if pin and pin.until_ns is None
        )

    def sweep(self) -> None:
        """Release the threads that are no longer held, and all heirs."""
        self._seen = {tid: self._seen[tid] for tid in self.held}
        self._reopen_clipped()
        if not self._pins:
            return
        before = len(self._pins)
        freed, loose = [], self._loose()
        for _ in range(_MAX_GENERATIONS):
            freed += [pin for pin in loose if self._release(pin)]
            loose = self._heirs.find(self._pins)
            if not loose:
                self._pins = self._heirs.cleared(self._pins)
                break
            self._pins += loose
            self._update()  # their own heirs may outlive the entry that led to them
        until_ns = self._kernel.now_ns() + FORK_NS
        for pin in freed:
            pin.until_ns = until_ns
        if freed or len(self._pins) != before:
            self._update()

    def close(self) -> list[int]:
        """Release everything. Returns the threads that the kernel would not let us release."""
        self.held.clear()
        self.sweep()
        for _ in range(_MAX_GENERATIONS):
            self._wait_for_forks()
            released = self.released
            self.sweep()
            if self.released == released:
                break
        self._pins = self._loose()
        self._update()
        return sorted({pin.tid for pin in self._pins})

    def _wait_for_forks(self) -> None:
        """A thread that was released in the middle of a fork has yet to show its heir."""
        pins, deadline_ns = self._pins, self._kernel.now_ns() + FORK_NS
        while pins := [pin for pin in pins if (stat := self._stat(pin)) and stat.state in "RD"]:
            if self._kernel.now_ns() > deadline_ns:
                break
            self._kernel.sleep(_POLL_S)

    def _loose(self) -> list[Pin]:
        return [p for p in self._pins if p.until_ns is None and self.held.get(p.tid) is not p]

    def _stat(self, pin: Pin) -> Stat | None:
        """The pinned thread, unless it has gone."""
        stat = self._kernel.stat(pin.pid, pin.tid)
        return stat if stat and stat.start_ns == pin.start_ns and not stat.dead else None

    def _check(self, pin: Pin) -> None:
        """Notice a change that someone made since the sample."""
        if (affinity := read_affinity(self._kernel, pin.pid, pin.tid)) and self._stat(pin):
            self.holds(pin.tid, pin.start_ns, affinity)

    def _plan(self, tid: int, order: Order) -> list[Pin]:
        """The masks to write, in order. Each has an entry, since each can be inherited or left."""
        held = self.held.get(tid)
        if held and (held.new, held.cgroup) == (order.cpus, self._seen[tid].cgroup.name):
            return []
        affinity = read_affinity(self._kernel, order.pid, tid)
        if not affinity or not (leader := self._kernel.stat(order.pid, order.pid)):
            return []
        who = order.pid, tid, order.start_ns, leader.name, leader.session, affinity.cgroup.name
        pin = Pin(*who, held.old if held else affinity.mask, order.cpus, self._kernel.now_ns())
        # The kernel would take the mask's next CPU in rotation, whether or not that one is idle.
        if order.via is not None and {order.via} < order.cpus & affinity.free:
            return [replace(pin, new=frozenset({order.via})), pin]
        return [pin]

    def _move(self, steps: list[Pin]) -> int:
        """Write masks that are in the ledger, and return how many. The checks come last."""
        kernel, pin = self._kernel, steps[-1]
        affinity = read_affinity(kernel, pin.pid, pin.tid)
        stat = self._stat(pin)
        if not affinity or not stat or stat.policy not in FAIR_POLICIES:
            return 0
        if kernel.clips_masks and not pin.new <= affinity.free:
            return 0  # once the CPU was back, we could not tell the mask for ours
        if not self.holds(pin.tid, pin.start_ns, affinity) and (
            not affinity.unrestricted or pin.tid in self.setbacks
        ):
            return 0
        if not self._write(steps[0]):
            return 0
        # The first write waits for the thread to migrate, which gives others time to set a mask.
        if steps[1:] and not (kernel.affinity(pin.tid) == steps[0].new and self._write(pin)):
            steps = steps[:1]
        else:
            self.held[pin.tid], self._seen[pin.tid] = pin, affinity
        for passed in steps[:-1]:
            passed.until_ns = kernel.now_ns() + FORK_NS
        stat = kernel.stat(pin.tid, pin.tid)
        if stat and stat.start_ns != pin.start_ns:  # the id changed hands just before the move
            status = kernel.status(pin.tid)
            for step in steps:
                step.pid, step.start_ns = status.pid if status else step.pid, stat.start_ns
            self.held.pop(pin.tid, None)
        return len(steps)

    def _write(self, pin: Pin) -> bool:
        try:
            self._kernel.set_affinity(pin.tid, pin.new)
        except OSError as error:
            if lasting := error.errno == errno.EPERM:
                self._say_once(f"cannot move thread {pin.tid}: {NEEDS_SYS_NICE}")
            self.setbacks[pin.tid] = Setback(pin.start_ns, Reason.REFUSED, lasting)
            return False
        return True

    def _release(self, pin: Pin) -> bool:
        """Take our mask off a thread, if it still has it. False if that must be tried again."""
        kernel = self._kernel
        self._follow_exec(pin)
        if (held := self.held.get(pin.tid)) and held.start_ns == pin.start_ns:
            return True  # it has moved on to another class
        online = kernel.online() if kernel.clips_masks else None
        affinity = read_affinity(kernel, pin.pid, pin.tid)
        stat = self._stat(pin)
        if not affinity or not stat or stat.kernel_thread or not affinity.shows(pin.new):
            return True
        if self._only_uid is not None:
            status = kernel.status(pin.tid)
            if status and self._only_uid not in (status.uid, status.effective_uid):
                return False
        try:
            # Not the old mask: that would keep the thread out of CPUs that its cpuset gains.
            kernel.set_affinity(pin.tid, kernel.possible - (kernel.isolated - pin.old))
        except ProcessLookupError:
            return True
        except OSError:
            return False
        self.released += 1
        if online:  # a CPU may come or go on either side of the write
            self._note_clipping(pin, online & kernel.online())
        return True

    def _note_clipping(self, pin: Pin, online: CpuSet) -> None:
        kernel = self._kernel
        self._clipped.pop(pin.tid, None)
        if online != kernel.possible:
            self._clipped[pin.tid] = replace(pin, new=online - (kernel.isolated - pin.old))
        if len(self._clipped) > _MAX_CLIPPED:
            del self._clipped[next(iter(self._clipped))]

    def _reopen_clipped(self) -> None:
        """Once a CPU returns, a mask that was written without it is a pin like any other."""
        if not self._clipped:
            return
        usable = self._kernel.online() - self._kernel.isolated
        if short := [tid for tid, pin in self._clipped.items() if not usable <= pin.new]:
            self._pins += [self._clipped.pop(tid) for tid in short]
            self._heirs = Heirs(self._kernel)  # theirs may be older than the last sweep

    def _follow_exec(self, pin: Pin) -> None:
        """A thread that calls `exec` keeps its mask, but takes its leader's id and start time."""
        if pin.tid != pin.pid and not self._stat(pin):
            leader = self._kernel.stat(pin.pid, pin.pid)
            # A leader from the very tick of an heir's birth may be a later owner of the id.
            latest_ns = min(pin.start_ns, pin.since_ns - TICK_NS)
            if leader and leader.start_ns <= latest_ns and leader.name != pin.program:
                pin.tid, pin.start_ns = pin.pid, leader.start_ns

    def _record(self) -> None:
        try:
            self._store.write(ledger.encode(self._pins, self._kernel))
            self.can_record = True
        except OSError as error:
            self.can_record = False
            self._say_once(f"cannot write {self._store}, so nothing is pinned: {error.strerror}")

    def _update(self) -> None:
        """If this fails, the ledger as it stands only errs towards undoing more."""
        with suppress(OSError):
            if not self._pins:
                self._store.remove()
            elif self._only_uid is None:  # a copy of ours would lend a user's file our authority
                self._store.write(ledger.encode(self._pins, self._kernel))

    def _say_once(self, text: str) -> None:
        if (cause := text.rpartition(": ")[2]) not in self._said:
            self._said.add(cause)
            log.warning("%s", text)
