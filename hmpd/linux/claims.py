"""One manager for a thread: `exec`, `compare` and `profile` claim the processes that they start.

A claim is a value of the soft limit on file locks, which Linux has not enforced since 2.4. Any
process can set it, children inherit it even across `exec` and when orphaned, and the service can
read it in /proc/PID/limits without privilege, as it cannot an environment. The value names the
claimant, so the innermost of nested claims wins, and a claim lapses when its claimant exits.
"""

import logging
import resource
from collections.abc import Iterator
from contextlib import contextmanager

from hmpd.linux.kernel import Kernel, LinuxKernel
from hmpd.linux.procfs import TICK_NS

log = logging.getLogger(__name__)

RLIMIT_LOCKS = 10  # Python has no name for it
# A 32-bit kernel must hold the value: a flag, 8 bits of the start time, and the pid.
_FLAG = 1 << 30
_PID_BITS = 22
_MAX_ANCESTORS = 64


@contextmanager
def claim() -> Iterator[None]:
    """Keep every other hmpd off this process, and off all that it starts meanwhile."""
    kernel = LinuxKernel()
    soft, hard = resource.getrlimit(RLIMIT_LOCKS)
    try:
        resource.setrlimit(RLIMIT_LOCKS, (mark_for(kernel, kernel.pid) or soft, hard))
    except ValueError:
        log.warning("a running hmpd service may move these threads: `ulimit -Hx` is %d", hard)
    try:
        yield
    finally:
        resource.setrlimit(RLIMIT_LOCKS, (soft, hard))


def mark_for(kernel: Kernel, pid: int) -> int | None:
    """The value with which this process claims others, if it is alive."""
    stat = kernel.stat(pid, pid)
    if stat is None or stat.dead:
        return None
    return _FLAG | (stat.start_ns // TICK_NS & 0xFF) << _PID_BITS | pid


def claimant(kernel: Kernel, pid: int) -> int | None:
    """The pid of the process that has claimed this one, or 0 if it is in a container.

    Ancestors are asked too, because `sudo` and `su` reset limits.
    """
    for _ in range(_MAX_ANCESTORS):
        mark = kernel.lock_limit(pid)
        if mark is not None and _FLAG <= mark < 2 * _FLAG:
            if mark_for(kernel, owner := mark % (1 << _PID_BITS)) == mark:
                return owner
            if (status := kernel.status(pid)) and status.inner_pid:
                return 0  # the pid in the mark is not one of ours, so it cannot be checked
        stat = kernel.stat(pid, pid)
        if stat is None or (pid := stat.ppid) <= 1:
            break
    return None


def claimed_by_another(kernel: Kernel, pid: int) -> bool:
    owner = claimant(kernel, pid)
    return owner is not None and owner != claimant(kernel, kernel.pid)
