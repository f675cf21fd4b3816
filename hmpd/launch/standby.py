"""Waits until the daemon is worth loading, which costs more than many a command does."""

import math
import os
import select
import time

from hmpd.config import DaemonSettings, Settings
from hmpd.launch.descendants import Descendants, busy_s, read_stat
from hmpd.service.api.sockets import Sockets

BUSY = 0.2  # of a CPU, for the command's whole tree
SPARE = 0.9  # of a CPU that is idle, and so can do the loading
FIRST_LOOK_S = 0.1  # if the user has rules, or a short interval
# Loading takes about five times the CPU time that starting did, on any machine. With no CPU to
# spare, it waits until that is a fiftieth of what the command has used.
PAYBACK = 5 * 50


class Standby:
    """With `placeable` false no thread can be moved, and only a client's question ends it."""

    def __init__(self, settings: Settings, sockets: Sockets, placeable: bool) -> None:
        self._sockets, self._placeable = sockets, placeable
        self._interval_s = settings.daemon.interval
        self._urgent = bool(settings.rule) or self._interval_s < DaemonSettings().interval
        self._descendants, self._start_up_s = Descendants(), time.process_time()
        self._allowed = os.sched_getaffinity(0)
        self._wake_fd = os.eventfd(0, os.EFD_CLOEXEC)
        self._cpu_ns: dict[int, int] = {}
        self._used_s = self._machine_s = self._looked_at = 0.0

    def stop(self) -> None:
        os.eventfd_write(self._wake_fd, 1)

    def wait(self) -> bool:
        """False if it was stopped first."""
        progress, look_at, rest_s = self._sockets.progress, math.inf, 0.0
        if self._placeable:
            self._looked_at, self._machine_s = time.monotonic(), busy_s(self._allowed)
            look_at = self._looked_at + (FIRST_LOOK_S if self._urgent else self._interval_s)
        while True:
            ready = self._poll(rest_s or look_at - time.monotonic(), reports=not rest_s)
            if self._wake_fd in ready:
                return False
            if ready - {progress.fileno()} or (ready and self._placeable):
                return True
            rest_s = progress.drain() if ready else 0.0
            if time.monotonic() >= look_at:
                if self._worth_loading():
                    return True
                look_at = self._looked_at + self._interval_s

    def _poll(self, timeout_s: float, reports: bool) -> set[int]:
        poller = select.poll()
        poller.register(self._wake_fd, select.POLLIN)
        for listener in self._sockets.listeners.values():
            poller.register(listener, select.POLLIN)
        if reports:
            poller.register(self._sockets.progress, select.POLLIN)
        timeout_ms = None if timeout_s == math.inf else max(0, math.ceil(timeout_s * 1000))
        return {descriptor for descriptor, _ in poller.poll(timeout_ms)}

    def _worth_loading(self) -> bool:
        descendants, before = self._descendants, self._cpu_ns
        members = descendants.members()
        if descendants.root != os.getpid() and (command := read_stat(descendants.root)):
            members[descendants.root] = command
        self._cpu_ns = {pid: stat.cpu_ns for pid, stat in members.items()}
        used_s = sum(max(0, ns - before.get(pid, 0)) for pid, ns in self._cpu_ns.items()) / 1e9
        now, machine_s = time.monotonic(), busy_s(self._allowed)
        elapsed_s = now - self._looked_at
        idle = len(self._allowed) - (machine_s - self._machine_s) / elapsed_s
        self._used_s += used_s
        self._looked_at, self._machine_s = now, machine_s
        affordable = idle >= SPARE or self._used_s >= PAYBACK * self._start_up_s
        return used_s >= BUSY * elapsed_s and (self._urgent or affordable)
