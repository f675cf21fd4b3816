"""Finds the threads that ran, at a cost that follows the busy threads and not the sleeping ones.

A process's CPU clock takes one system call and no file, so it comes first: most have not moved.
In a process whose clock has, the threads known to be active are read, and the others only once
those no longer account for the clock.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hmpd.linux.kernel import Kernel
from hmpd.linux.procfs import TICK_NS, Stat
from hmpd.linux.scope import Scope

BUSY_SHARE = 0.1  # of an interval, spent running or waiting to
LATELY_NS = 10 * 10**9  # a busy thread stays in view through a nap this long

_SMALL_PROCESS = 8  # threads; all are read if any of its run time is unexplained
# The run time that may go unexplained before every thread is read. Clocks lag by a scheduler
# tick, and reading a thread should cost little beside the time that it accounts for.
_SLACK_NS, _SLACK_PER_THREAD_NS = 10_000_000, 100_000


@dataclass(slots=True, eq=False)
class Thread:
    """A thread that is in view."""

    tid: int
    stat: Stat
    run_ns: int = 0  # in the last interval
    wait_ns: int = 0
    busy_until_ns: int = 0


@dataclass(slots=True, eq=False)
class Process:
    """A process that has run since hmpd started."""

    pid: int
    leader: Stat
    totals: dict[int, tuple[int, int]] = field(default_factory=dict)  # run and wait, by thread
    in_view: dict[int, Thread] = field(default_factory=dict)
    unexplained_ns: int = 0
    launched_ns: int | None = None  # when it was last seen to have started a process


class Scan(NamedTuple):
    processes: Sequence[Process]  # those with threads in view
    ended: frozenset[int]


class Scanner:
    def __init__(self, kernel: Kernel, scope: Scope, now_ns: int, forks: int) -> None:
        self._kernel = kernel
        self._scope = scope
        self._forks = forks
        self._scanned_ns = self._now_ns = now_ns
        self._ended: set[int] = set()
        self._keep: Collection[int] = ()
        self._processes: dict[int, Process] = {}
        self._active: dict[int, Process] = {}
        self._clocks = self._read_clocks(scope.members())
        if scope.limited:  # few enough to measure from the start
            for pid in self._clocks:
                if leader := kernel.stat(pid, pid):
                    self._meet(pid, leader)

    def scan(self, now_ns: int, forks: int, keep: Collection[int]) -> Scan:
        """Bring the threads in view up to date. Those in `keep` stay in view, however quiet."""
        self._scanned_ns, self._now_ns = self._now_ns, now_ns
        self._ended, self._keep = set(), keep
        earlier = self._clocks
        self._clocks = self._read_clocks(earlier if forks == self._forks else self._scope.members())
        self._forks = forks
        for pid in self._processes.keys() - self._clocks.keys():
            self._forget(pid)
        moved = [pid for pid, total in self._clocks.items() if total != earlier.get(pid)]
        for pid in dict.fromkeys([*self._active, *moved]):
            self._visit(pid, self._clocks[pid] - earlier.get(pid, 0))
        return Scan(list(self._active.values()), frozenset(self._ended))

    def _read_clocks(self, pids: Iterable[int]) -> dict[int, int]:
        clock = self._kernel.process_clock
        return {pid: total for pid in pids if (total := clock(pid)) is not None}

    def _visit(self, pid: int, ran_ns: int) -> None:
        leader = self._kernel.stat(pid, pid)
        process = self._processes.get(pid)
        if process and (leader is None or leader.start_ns != process.leader.start_ns):
            self._forget(pid)
            process = None
        if leader is None or not self._scope.confirm(pid, leader):
            return
        if process is None:
            if not (process := self._meet(pid, leader)):
                return
            ran_ns = self._clocks[pid]  # its id may have had another owner a moment ago
        if leader.child_faults != process.leader.child_faults:
            process.launched_ns = self._now_ns
        process.leader = leader
        self._measure(process, ran_ns)
        if process.in_view:
            self._active[pid] = process
        else:
            self._active.pop(pid, None)

    def _meet(self, pid: int, leader: Stat) -> Process | None:
        """Begin on a process. Returns it if it is so new that all its time is this interval's."""
        kernel = self._kernel
        process = self._processes[pid] = Process(pid, leader)
        if self._now_ns > self._scanned_ns and self._is_new(leader):
            if parent := self._processes.get(leader.ppid):
                parent.launched_ns = self._now_ns
            return process
        process.totals = {tid: t for tid in kernel.tids(pid) if (t := kernel.times(pid, tid))}
        return None

    def _forget(self, pid: int) -> None:
        self._ended.update(self._processes.pop(pid).in_view)
        self._active.pop(pid, None)

    def _measure(self, process: Process, ran_ns: int) -> None:
        watched, process.in_view = process.in_view, {}
        explained_ns = sum(self._read(process, tid, known) for tid, known in watched.items())
        process.unexplained_ns += ran_ns - explained_ns
        threads = process.leader.threads
        small = threads <= _SMALL_PROCESS and ran_ns and process.unexplained_ns
        if small or abs(process.unexplained_ns) > _SLACK_NS + threads * _SLACK_PER_THREAD_NS:
            for tid in self._unread(process, watched):
                self._read(process, tid, None)
            process.unexplained_ns = 0

    def _unread(self, process: Process, read: Collection[int]) -> Iterator[int]:
        alone = process.leader.threads == 1
        tids = [process.pid] if alone else self._kernel.tids(process.pid)
        for tid in process.totals.keys() - tids - process.in_view.keys():
            del process.totals[tid]
        return (tid for tid in tids if tid not in read)

    def _read(self, process: Process, tid: int, known: Thread | None) -> int:
        """Put a thread in view if it belongs there. Returns its run time since it was last read."""
        pid, before = process.pid, process.totals.get(tid)
        totals = self._kernel.times(pid, tid)
        if totals == before and not known:
            return 0
        stat = process.leader if tid == pid else self._kernel.stat(pid, tid)
        gone = totals is None or stat is None or stat.dead
        if known and (gone or (stat and stat.start_ns != known.stat.start_ns)):
            self._ended.add(tid)
            known = before = None
        if totals is None or stat is None or gone:
            process.totals.pop(tid, None)
            return 0
        process.totals[tid] = totals
        if before is None or before[0] > totals[0] or before[1] > totals[1]:  # a new thread
            before = 0, 0
        run_ns, wait_ns = totals[0] - before[0], totals[1] - before[1]
        thread = known or Thread(tid, stat)
        self._credit(thread, stat, run_ns, wait_ns)
        # Most new processes are gone by the next sample, so merely starting up does not count.
        stirred = (run_ns or wait_ns) and not self._is_new(process.leader)
        if stirred or thread.busy_until_ns > self._now_ns or tid in self._keep:
            process.in_view[tid] = thread
        return run_ns

    def _credit(self, thread: Thread, stat: Stat, run_ns: int, wait_ns: int) -> None:
        """The kernel books a wait only when it ends, so totals can outrun the interval."""
        elapsed_ns = self._now_ns - self._scanned_ns
        thread.stat = stat
        thread.run_ns = min(run_ns, elapsed_ns)
        thread.wait_ns = min(wait_ns, elapsed_ns - thread.run_ns)
        if thread.run_ns + thread.wait_ns >= BUSY_SHARE * elapsed_ns:
            thread.busy_until_ns = self._now_ns + LATELY_NS

    def _is_new(self, stat: Stat) -> bool:
        return stat.start_ns > self._scanned_ns - TICK_NS
