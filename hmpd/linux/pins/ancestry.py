"""Says whether a thread has inherited a mask of ours.

An heir has the mask, started while the pin held, and descends from the pinned thread's process
or is an orphan in its cgroup.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from hmpd.linux.affinity import Affinity, read_affinity
from hmpd.linux.claims import claimant, claimed_by_another
from hmpd.linux.kernel import Kernel
from hmpd.linux.pins.ledger import Pin, new_pin
from hmpd.linux.procfs import TICK_NS, Stat

_MAX_ANCESTORS = 64
# These adopt orphans, and do not start programs with masks of their own in another's cgroup.
_SUBREAPERS = frozenset(
    {"systemd", "tini", "tini-static", "docker-init", "catatonit", "conmon", "containerd-shim"}
)


class Ancestry:
    """The pins, arranged for asking whether a thread descends from one."""

    def __init__(self, kernel: Kernel, pins: Sequence[Pin]) -> None:
        self._kernel = kernel
        self._known = {(pin.tid, pin.start_ns, pin.new) for pin in pins}
        self._masks = {pin.new for pin in pins}
        self._earliest_ns = min(pin.since_ns for pin in pins) - TICK_NS
        self._by_pid: dict[int, list[Pin]] = defaultdict(list)
        self._by_cgroup: dict[str, list[Pin]] = defaultdict(list)
        for pin in pins:
            self._by_pid[pin.pid].append(pin)
            self._by_cgroup[pin.cgroup].append(pin)

    def entries(self, tid: int) -> list[Pin]:
        """One if the thread is an heir, or several if hotplug hides which mask it has."""
        kernel = self._kernel
        stat = kernel.stat(tid, tid)
        if not stat or stat.dead or stat.kernel_thread or stat.start_ns < self._earliest_ns:
            return []
        if (tid, stat.start_ns, kernel.affinity(tid)) in self._known:
            return []
        if not (status := kernel.status(tid)):
            return []
        affinity = read_affinity(kernel, status.pid, tid)
        if not affinity or not any(map(affinity.shows, self._masks)):
            return []
        sources = {
            pin.new: pin
            for pin, branch in self._possible_sources(status.pid, stat, affinity)
            if _held_at(pin, branch.start_ns) and affinity.shows(pin.new)
            if (tid, stat.start_ns, pin.new) not in self._known
        }
        if not sources:
            return []
        self._known.update((tid, stat.start_ns, mask) for mask in sources)
        leader = kernel.stat(status.pid, status.pid) or stat
        who = status.pid, tid, stat.start_ns, leader, affinity.cgroup.name
        heirs = [new_pin(*who, pin.old, pin.new, stat.start_ns) for pin in sources.values()]
        for heir in heirs:
            siblings = self._by_pid.get(heir.pid, ())
            heir.leader_alike = any(pin.leader_alike and pin.new == heir.new for pin in siblings)
        return heirs

    def _possible_sources(
        self, pid: int, thread: Stat, affinity: Affinity
    ) -> Iterator[tuple[Pin, Stat]]:
        """Each pin that a thread may descend from, with the first of the line that leads to it."""
        kernel, branch, branch_pid = self._kernel, thread, None
        while process := kernel.stat(pid, pid):
            if process.start_ns > branch.start_ns:  # the parent has gone, and its id was reused
                break
            for pin in self._by_pid.get(pid, ()):
                if process.start_ns <= pin.process_start_ns:
                    yield pin, branch
            if branch_pid is not None:
                yield from self._as_orphan(branch_pid, branch, process, affinity)
            if process.start_ns < self._earliest_ns:
                return
            branch, branch_pid, pid = process, pid, process.ppid
        if branch_pid is not None and pid != 0:  # 0 is a parent outside our PID namespace
            yield from self._as_orphan(branch_pid, branch, None, affinity)

    def _as_orphan(
        self, pid: int, child: Stat, parent: Stat | None, affinity: Affinity
    ) -> Iterator[tuple[Pin, Stat]]:
        """The pins in a process's cgroup whose orphan it may be."""
        pins = self._by_cgroup.get(affinity.cgroup.name, [])
        if pins and parent:
            if not self._adopted(pid, child, parent):
                pins = [pin for pin in pins if self._left_by(pin, pid, child, parent)]
            pins = [pin for pin in pins if self._could_adopt(child.ppid, pin)]
        if pins and not claimed_by_another(self._kernel, pid):
            founder = self._kernel.stat(child.session, child.session)
            for pin in pins:
                older = founder is not None and founder.start_ns <= pin.since_ns - TICK_NS
                if child.session in (pin.session, pin.pid) or not older:
                    yield pin, child

    def _adopted(self, pid: int, child: Stat, parent: Stat) -> bool:
        """Whether a process is plainly an orphan. /proc does not say, nor who is a subreaper."""
        kernel = self._kernel
        return (
            child.ppid == 1
            or parent.name in _SUBREAPERS
            # Its session is neither its parent's nor its own.
            or child.session not in (parent.session, pid)
            or claimant(kernel, pid) == child.ppid
            or self._inner_pid(child.ppid) == 1
        )

    def _left_by(self, pin: Pin, pid: int, child: Stat, parent: Stat) -> bool:
        """Whether a process that could be its parent's own is rather the pinned one's orphan."""
        if child.group not in (pin.group, pin.pid) or pid in (child.group, pin.pid):
            return False
        if child.group != parent.group:
            return True
        # With all three in one group, this may also be a script's next `taskset`.
        return child.ppid in (self._ancestors(pin.pid) or ()) and self._had_children(pin)

    def _could_adopt(self, pid: int, pin: Pin) -> bool:
        """Orphans go to an ancestor, or to the first process of their PID namespace."""
        ancestors = self._ancestors(pin.pid)
        leader = self._kernel.stat(pin.pid, pin.pid)
        if ancestors is None or not leader or leader.start_ns > pin.process_start_ns:
            return True  # the pinned process has gone, so its ancestors cannot be checked
        in_container = self._inner_pid(pid) == 1 and self._inner_pid(pin.pid) is not None
        return pid == 1 or pid in ancestors or in_container

    def _ancestors(self, pid: int) -> list[int] | None:
        """None if the process, or one of them, has just gone."""
        ancestors: list[int] = []
        while pid > 1:
            if len(ancestors) > _MAX_ANCESTORS or not (stat := self._kernel.stat(pid, pid)):
                return None
            ancestors.append(pid := stat.ppid)
        return ancestors

    def _inner_pid(self, pid: int) -> int | None:
        status = self._kernel.status(pid)
        return status.inner_pid if status else None

    def _had_children(self, pin: Pin) -> bool:
        """Whether a process may have had a child while pinned, as it must to leave an orphan."""

        def reaped() -> bool:
            stat = self._kernel.stat(pin.pid, pin.pid)
            return bool(stat and (stat.ignores_children or stat.child_faults != pin.child_faults))

        # The last call is for a child that was reaped while the processes were being listed.
        return reaped() or pin.pid in self._recent_parents or reaped()

    @cached_property
    def _recent_parents(self) -> set[int]:
        stats = (self._kernel.stat(pid, pid) for pid in self._kernel.pids())
        return {stat.ppid for stat in stats if stat and stat.start_ns >= self._earliest_ns}


def _held_at(pin: Pin, start_ns: int) -> bool:
    """Start times are rounded down to a tick."""
    return pin.since_ns - TICK_NS < start_ns and (pin.until_ns is None or start_ns <= pin.until_ns)
