"""What changes slowly about the threads in view, so that it need not be read every interval."""

from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, TypeVar

from hmpd.linux.affinity import Affinity, free_cpus, read_affinity
from hmpd.linux.cgroups import Cgroup, Share
from hmpd.linux.claims import claimed_by_another
from hmpd.linux.kernel import Kernel
from hmpd.linux.scanner import Process, Thread
from hmpd.model import CpuSet

V = TypeVar("V")

_FRESH_NS = 4 * 10**9


class _Recent(Generic[V]):
    """Values that are looked up again every few seconds, and forgotten when nobody asks."""

    def __init__(self) -> None:
        self._values: dict[Hashable, tuple[int, V]] = {}
        self._now_ns = 0

    def age(self, now_ns: int) -> None:
        self._now_ns = now_ns
        self._values = {k: v for k, v in self._values.items() if now_ns - v[0] < _FRESH_NS}

    def get(self, key: Hashable, look_up: Callable[[], V], again: bool = False) -> V:
        if again or key not in self._values:
            self._values[key] = self._now_ns, look_up()
        return self._values[key][1]


class Owner(NamedTuple):
    uid: int
    claimed: bool  # by another hmpd


class Facts:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._owners: _Recent[Owner | None] = _Recent()
        self._affinities: _Recent[Affinity | None] = _Recent()
        self._shares: _Recent[Share] = _Recent()
        self._throttles: dict[Cgroup, int | None] = {}
        self._earlier_throttles: dict[Cgroup, int | None] = {}
        self._free: dict[Cgroup, CpuSet] = {}
        self._online: CpuSet = frozenset()

    def begin(self, now_ns: int, online: CpuSet) -> None:
        """Start on a new sample."""
        self._online, self._free = online, {}
        self._earlier_throttles, self._throttles = self._throttles, {}
        for recent in (self._owners, self._affinities, self._shares):
            recent.age(now_ns)

    def owner(self, process: Process) -> Owner | None:
        kernel, pid = self._kernel, process.pid

        def look_up() -> Owner | None:
            status = kernel.status(pid)
            return status and Owner(status.uid, claimed_by_another(kernel, pid))

        # A new name means a new program, and so does a first child for `hmpd exec`.
        leader = process.leader
        key = pid, leader.start_ns, leader.name, process.launched_ns is None
        return self._owners.get(key, look_up)

    def affinity(self, pid: int, thread: Thread) -> Affinity | None:
        """The mask is always current. Its cgroup is read again whenever the mask has changed."""
        kernel, key = self._kernel, (thread.tid, thread.stat.start_ns)

        def look_up() -> Affinity | None:
            return read_affinity(kernel, pid, thread.tid)

        known = self._affinities.get(key, look_up)
        if known and known.mask == kernel.affinity(thread.tid):
            if known.mask == self._online:
                return known
            if known.cgroup not in self._free:
                self._free[known.cgroup] = free_cpus(kernel, known.cgroup, self._online)
            if known.free == self._free[known.cgroup]:
                return known
        return self._affinities.get(key, look_up, again=True)

    def share(self, cgroup: Cgroup) -> tuple[float, bool]:
        """A cgroup's weight, and whether a quota has held it back in this interval."""
        before = self._earlier_throttles.get(cgroup)
        again = before is not None and cgroup not in self._throttles
        share = self._shares.get(cgroup, lambda: self._kernel.share(cgroup), again)
        self._throttles[cgroup] = share.throttles
        return share.weight, before is not None and share.throttles != before
