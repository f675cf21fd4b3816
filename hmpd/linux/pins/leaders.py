"""Follows a mask through `exec`, which hands the calling thread its leader's id and start time.

/proc does not say that this has happened. All it shows is that a pinned thread has gone and that
the leader has its mask, so the ledger notes a leader that had the same mask from someone else.
"""

from dataclasses import replace

from hmpd.linux.affinity import read_affinity
from hmpd.linux.kernel import Kernel
from hmpd.linux.pins.ledger import Pin
from hmpd.linux.procfs import Stat


def living(kernel: Kernel, pin: Pin) -> Stat | None:
    """The pinned thread, unless it has gone."""
    stat = kernel.stat(pin.pid, pin.tid)
    return stat if stat and stat.start_ns == pin.start_ns and not stat.dead else None


def leader_is_narrowed_alike(kernel: Kernel, pin: Pin) -> bool:
    if not _leader_within(kernel, pin):
        return False
    affinity = read_affinity(kernel, pin.pid, pin.pid)
    return affinity is not None and affinity.shows(pin.new) and not affinity.unrestricted


def after_exec(kernel: Kernel, pin: Pin) -> Pin | None:
    """An entry for the leader, if `exec` has given it the mask of a pin that has ended.

    The caller of `exec` may be the pinned thread, or one that it started and that was never seen.
    """
    if pin.tid == pin.pid:
        possible = _leader_within(kernel, pin) and living(kernel, pin) is not None
    else:
        possible = not living(kernel, pin)
    if not possible:
        return None
    leader = kernel.stat(pin.pid, pin.pid)
    if not leader or leader.dead or leader.start_ns > pin.process_start_ns:
        return None
    if pin.leader_alike and leader.name == pin.program:
        return None
    affinity = read_affinity(kernel, pin.pid, pin.pid)
    if not affinity or not affinity.shows(pin.new):
        return None
    return replace(pin, tid=pin.pid, start_ns=leader.start_ns, until_ns=None, leader_alike=False)


def _leader_within(kernel: Kernel, pin: Pin) -> bool:
    """Whether the leader could have the mask. It reads no file, and most leaders fail it."""
    mask = kernel.affinity(pin.pid)
    # A cpuset that leaves a mask no CPU hides it, but the kernel remembers it.
    return mask is not None and (mask <= pin.new or mask.isdisjoint(pin.new))
