"""Reads a thread's mask together with what the kernel would allow it.

The kernel shows only what is left of a mask after the cpuset and hotplug have cut it down, so a
mask means nothing without those two.
"""

from typing import NamedTuple

from hmpd.linux.cgroups import Cgroup
from hmpd.linux.kernel import Kernel
from hmpd.model import CpuSet

_ATTEMPTS = 4


class Affinity(NamedTuple):
    mask: CpuSet
    free: CpuSet  # the online CPUs of its cpuset
    cgroup: Cgroup
    unrestricted: bool  # nobody has narrowed the mask; isolated CPUs are left out from boot

    def shows(self, written: CpuSet) -> bool:
        """Whether this is how a thread looks that was given the mask `written`."""
        left = written & self.free
        return self.mask == left or (not left and self.unrestricted)


def free_cpus(kernel: Kernel, cgroup: Cgroup, online: CpuSet) -> CpuSet:
    return (kernel.cpuset(cgroup) or online) & online or online


def read_affinity(kernel: Kernel, pid: int, tid: int) -> Affinity | None:
    """Read until two readings agree, since a cpuset may change between any two questions."""
    earlier = None
    for _ in range(_ATTEMPTS):
        if (cgroup := kernel.cgroup(pid, tid)) is None:
            return None
        free = free_cpus(kernel, cgroup, kernel.online())
        if (mask := kernel.affinity(tid)) is None:
            return None
        reading = Affinity(mask, free, cgroup, mask >= (free - kernel.isolated or free))
        if mask == free or reading == earlier:
            break
        earlier = reading
    return reading
