"""Follows the processes that a command starts, however they detach themselves."""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hmpd.linux.procfs import Stat, parse_stat, parse_totals

_PR_SET_CHILD_SUBREAPER = 36
_POLL_S = 0.01


def adopt_orphans(adopt: bool = True) -> None:
    """Keep orphans in this process's tree, where they can be found, and where its claim holds."""
    import ctypes  # slow to import, and `exec` under systemd does without

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, int(adopt), 0, 0, 0)


class Descendants:
    """The descendants of this process that start from now on. Only new processes are read, so a
    look costs little."""

    def __init__(self) -> None:
        self.root = os.getpid()
        self.awaited: set[int] = set()  # children whose status someone else collects
        self._strangers = _pids()

    def members(self) -> dict[int, Stat]:
        pids = _pids()
        self._strangers &= pids
        new = {pid: stat for pid in pids - self._strangers if (stat := read_stat(pid))}
        members: dict[int, Stat] = {}
        while found := [p for p, s in new.items() if s.ppid == self.root or s.ppid in members]:
            members |= {pid: new.pop(pid) for pid in found}
        self._strangers |= {pid for pid, stat in new.items() if stat.ppid in self._strangers}
        return members

    def living(self) -> list[int]:
        """Adopted orphans that have ended are reaped on the way."""
        living = []
        for pid, stat in self.members().items():
            if not stat.dead or stat.threads > 1:
                living.append(pid)
            elif stat.ppid == self.root and pid not in self.awaited:
                with suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)
        return living

    def send(self, number: int) -> bool:
        """Whether anyone was there to get it."""
        reached = False
        for pid in self.living():
            with suppress(OSError):  # it has just ended, or has made itself another user's
                os.kill(pid, number)
                reached = True
        return reached

    def end(self, grace_s: float) -> None:
        """Ask them all to end, and kill those that are left after the grace, or a second Ctrl-C."""
        try:
            if self.send(signal.SIGTERM):
                self._repeat(signal.SIGCONT, grace_s)
        finally:
            self._repeat(signal.SIGKILL, grace_s)

    def _repeat(self, number: int, for_s: float) -> None:
        deadline = time.monotonic() + for_s
        while self.send(number) and time.monotonic() < deadline:
            time.sleep(_POLL_S)


def read_stat(pid: int) -> Stat | None:
    try:
        return parse_stat(Path(f"/proc/{pid}/stat").read_bytes())
    except (OSError, IndexError):
        return None


def busy_s(cpus: Collection[int]) -> float:
    """How long these CPUs have worked, for anyone."""
    busy_ns = parse_totals(Path("/proc/stat").read_bytes()).busy_ns
    return sum(busy_ns.get(cpu, 0) for cpu in cpus) / 1e9


def _pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdecimal()}  # noqa: PTH208 (slower)
