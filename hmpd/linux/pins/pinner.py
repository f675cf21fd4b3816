"""Makes pins and undoes them.

A pin is written to the ledger before its mask is set. A thread or process that a pinned thread
starts inherits the mask, and is called an heir. The entry is kept until no heir can remain.
"""

import errno
import logging
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from hmpd.core.guard import FAIR_POLICIES
from hmpd.linux.affinity import Affinity, read_affinity
from hmpd.linux.kernel import Kernel
from hmpd.linux.pins import ledger
from hmpd.linux.pins.clipped_masks import ClippedMasks
from hmpd.linux.pins.heirs import FORK_NS, Heirs
from hmpd.linux.pins.leaders import after_exec, leader_is_narrowed_alike, living
from hmpd.linux.pins.ledger import Pin, Store, new_pin
from hmpd.linux.pins.write_backs import WriteBacks
from hmpd.model import CpuSet, Reason

log = logging.getLogger(__name__)

NEEDS_SYS_NICE = "moving another user's threads needs CAP_SYS_NICE"

_MAX_GENERATIONS = 8  # of heirs in one sweep; the next sweep takes up any more
_POLL_S = 0.01


class Order(NamedTuple):
    pid: int
    start_ns: int
    cpus: CpuSet
    via: int | None = None  # the one of `cpus` that a new pin puts the thread on


class PinFailure(NamedTuple):
    """Why a thread does not have the mask that was ordered."""

    start_ns: int
    reason: Reason
    lasting: bool = True


class Pinner:
    def __init__(self, kernel: Kernel, store: Store) -> None:
        self._kernel = kernel
        self._store = store
        self._heirs = Heirs(kernel)
        self._write_backs = WriteBacks()
        self._pins: list[Pin] = []
        self._seen: dict[int, Affinity] = {}  # how each held thread looked last
        self._clipped = ClippedMasks(kernel)
        self._only_uid: int | None = None
        # Until then, a thread that the old ledger missed may still be forking a child with our
        # mask.
        self._unlisted_until_ns = 0
        self._said: set[object] = set()
        self.held: dict[int, Pin] = {}
        self.failures: dict[int, PinFailure] = {}  # for the next sample to take
        self.can_record = True
        self.released = 0

    def take_over(self, pins: Iterable[Pin], only_uid: int | None) -> None:
        """Become responsible for a dead daemon's pins."""
        self._pins, self._only_uid = list(pins), only_uid
        if self._pins:  # a full disk may have kept heirs out of the ledger
            self._unlisted_until_ns = self._kernel.now_ns() + FORK_NS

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
        if any(pin not in self._write_backs for pin in self._loose()):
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
        if not (wiped and affinity.unrestricted) and not self._execed(tid, affinity):
            self.failures[tid] = PinFailure(start_ns, Reason.TAKEN_OVER)
        return False

    def owes(self, tid: int, start_ns: int, affinity: Affinity) -> bool:
        """Whether a thread has a mask of ours that we have not been able to take off yet."""
        return self._listed(tid, start_ns, affinity) or self._execed(tid, affinity)

    def sweep(self) -> None:
        """Release the threads that are no longer held, and all heirs."""
        self._seen = {tid: self._seen[tid] for tid in self.held}
        if short := self._clipped.take_short():
            self._pins += short
            # These threads' heirs may be older than the last sweep, so search all threads again.
            self._heirs = Heirs(self._kernel)
        if not self._pins:
            return
        if self._only_uid is None and not self._store.intact():
            self._record()
        changed = [pin for pin in self.held.values() if self._note_leader(pin)]
        settled = len(self._pins) == len(self.held) and self._heirs.none_born()
        if (not settled and self._release_all()) or changed:
            self._update()

    def close(self) -> list[int]:
        """Release everything. Returns the threads that the kernel would not let us release."""
        self.held.clear()
        self._write_backs.give_up()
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

    def _release_all(self) -> bool:
        """Returns whether the entries have changed."""
        before = len(self._pins)
        freed, followed, loose = [], set(), self._loose()
        for _ in range(_MAX_GENERATIONS):
            freed += (ended := [pin for pin in loose if self._release(pin)])
            loose = self._heirs.find(self._pins)
            # Last, since `exec` can hide a thread from both of the steps above.
            for pin in ended:
                if (pin.pid, pin.new) not in followed and (leader := self._follow_exec(pin)):
                    followed.add((pin.pid, pin.new))
                    loose.append(leader)
            if not loose:
                self._pins = self._heirs.cleared(self._pins)
                break
            self._pins += loose
            self._update()  # their own heirs may outlive the entry that led to them
        until_ns = self._kernel.now_ns() + FORK_NS
        for pin in freed:
            pin.until_ns = until_ns
            self._write_backs.forget(pin)
        return bool(freed) or len(self._pins) != before

    def _wait_for_forks(self) -> None:
        """A thread that was released in the middle of a fork has yet to show its heir."""
        kernel, pins = self._kernel, self._pins
        deadline_ns = kernel.now_ns() + FORK_NS
        while (now_ns := kernel.now_ns()) <= deadline_ns:
            pins = [pin for pin in pins if (stat := living(kernel, pin)) and stat.state in "RD"]
            if not pins and now_ns >= self._unlisted_until_ns:
                break
            kernel.sleep(_POLL_S)

    def _loose(self) -> list[Pin]:
        return [p for p in self._pins if p.until_ns is None and self.held.get(p.tid) is not p]

    def _listed(self, tid: int, start_ns: int, affinity: Affinity) -> bool:
        return any(
            (pin.tid, pin.start_ns) == (tid, start_ns) and affinity.shows(pin.new)
            for pin in (*self._pins, self._clipped.get(tid))
            if pin and pin.until_ns is None
        )

    def _execed(self, pid: int, affinity: Affinity) -> bool:
        """Whether a leader has the mask of another of its process's threads, through `exec`."""
        return any(
            affinity.shows(pin.new) and after_exec(self._kernel, pin)
            for pin in self._pins
            if pin.pid == pid != pin.tid and pin.until_ns is None
        )

    def _follow_exec(self, pin: Pin) -> Pin | None:
        return None if self._leader_held_alike(pin) else after_exec(self._kernel, pin)

    def _leader_held_alike(self, pin: Pin) -> bool:
        leader = self.held.get(pin.pid)
        return leader is not None and leader.new == pin.new

    def _note_leader(self, pin: Pin) -> bool:
        """Bring `leader_alike` up to date, and say whether it has changed."""
        if pin.tid == pin.pid:
            return False
        alike = (
            not self._leader_held_alike(pin)
            and leader_is_narrowed_alike(self._kernel, pin)
            and not any(p.tid == pin.pid and p.new == pin.new for p in self._loose())
        )
        # The thread is looked at last: if it is still there, `exec` did not give that mask.
        if changed := alike != pin.leader_alike and bool(living(self._kernel, pin)):
            pin.leader_alike = alike
        return changed

    def _check(self, pin: Pin) -> None:
        """Notice a change that someone made since the sample."""
        affinity = read_affinity(self._kernel, pin.pid, pin.tid)
        if affinity and living(self._kernel, pin):
            self.holds(pin.tid, pin.start_ns, affinity)

    def _plan(self, tid: int, order: Order) -> list[Pin]:
        """The masks to write, in order. Each has an entry, since each can be inherited or left."""
        held = self.held.get(tid)
        if held and (held.new, held.cgroup) == (order.cpus, self._seen[tid].cgroup.name):
            return []
        affinity = read_affinity(self._kernel, order.pid, tid)
        if not affinity or not (leader := self._kernel.stat(order.pid, order.pid)):
            return []
        who = order.pid, tid, order.start_ns, leader, affinity.cgroup.name
        pin = new_pin(*who, held.old if held else affinity.mask, order.cpus, self._kernel.now_ns())
        self._note_leader(pin)
        # The kernel would take the mask's next CPU in rotation, whether or not that one is idle.
        if order.via is not None and {order.via} < order.cpus & affinity.free:
            return [replace(pin, new=frozenset({order.via})), pin]
        return [pin]

    def _move(self, steps: list[Pin]) -> int:
        """Write masks that are in the ledger, and return how many. The checks come last."""
        kernel, pin = self._kernel, steps[-1]
        affinity = read_affinity(kernel, pin.pid, pin.tid)
        stat = living(kernel, pin)
        if not affinity or not stat or stat.policy not in FAIR_POLICIES:
            return 0
        if kernel.clips_masks and not pin.new <= affinity.free:
            return 0  # once the CPU was back, we could not tell the mask for ours
        if not self.holds(pin.tid, pin.start_ns, affinity) and (
            not affinity.unrestricted or pin.tid in self.failures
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
        self._check_id(steps)
        return len(steps)

    def _check_id(self, steps: list[Pin]) -> None:
        """If the id was reused during a move, the new thread may have got the masks: record it
        too."""
        kernel, tid = self._kernel, steps[0].tid
        stat = kernel.stat(tid, tid)
        if stat and stat.start_ns != steps[0].start_ns:
            self.held.pop(tid, None)
            pid = status.pid if (status := kernel.status(tid)) else tid
            leader, cgroup = kernel.stat(pid, pid) or stat, kernel.cgroup(pid, tid)
            who = pid, tid, stat.start_ns, leader, cgroup.name if cgroup else steps[0].cgroup
            self._pins += [new_pin(*who, pin.old, pin.new, pin.since_ns) for pin in steps]

    def _write(self, pin: Pin) -> bool:
        try:
            self._kernel.set_affinity(pin.tid, pin.new)
        except OSError as error:
            if lasting := error.errno == errno.EPERM:
                self._say_once(
                    ("move", error.errno), f"cannot move thread {pin.tid}: {NEEDS_SYS_NICE}"
                )
            self.failures[pin.tid] = PinFailure(pin.start_ns, Reason.REFUSED, lasting)
            return False
        return True

    def _release(self, pin: Pin) -> bool:
        """Take our mask off a thread, if it has it. False if the entry is still needed."""
        kernel, held = self._kernel, self.held.get(pin.tid)
        if held and held.start_ns == pin.start_ns and kernel.affinity(pin.tid) == held.new:
            return True  # it has moved on to another class
        online = kernel.online() if kernel.clips_masks else None
        affinity = read_affinity(kernel, pin.pid, pin.tid)
        stat = living(kernel, pin)
        if not affinity or not stat or stat.kernel_thread:
            return True
        if held and held.start_ns == pin.start_ns and affinity.shows(held.new):
            return True
        if ours := affinity.shows(pin.new):
            if not self._widen(pin, online):
                return False
            if held and held.start_ns == pin.start_ns:
                del self.held[pin.tid]
        # A program that visits each CPU in turn can show our mask by chance, and write back the one
        # that it saved later. So a watched pin stays watched after a release.
        if ours and pin not in self._write_backs:
            return True
        return not self._write_backs.expected(pin, affinity.mask, kernel.now_ns())

    def _widen(self, pin: Pin, online: CpuSet | None) -> bool:
        kernel = self._kernel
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
        if online:
            self._clipped.note(pin, online)
        return True

    def _record(self) -> None:
        try:
            self._store.write(ledger.encode(self._pins, self._kernel))
            self.can_record = True
        except OSError as error:
            self.can_record = False
            problem = f"cannot write {self._store}, so nothing is pinned: {error.strerror}"
            self._say_once(("ledger", error.errno), problem)

    def _update(self) -> None:
        """Write the ledger, or remove an empty one. A failure is safe: the old entries only make
        `restore` check more threads."""
        with suppress(OSError):
            if not self._pins:
                self._store.remove()
            # If we rewrote a user's ledger, its entries would then be trusted as ours.
            elif self._only_uid is None:
                self._store.write(ledger.encode(self._pins, self._kernel))

    def _say_once(self, cause: object, text: str) -> None:
        if cause not in self._said:
            self._said.add(cause)
            log.warning("%s", text)
