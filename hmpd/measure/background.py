"""What runs beside a command that is being measured."""

import os
import resource
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from hmpd.config import Settings
from hmpd.errors import HmpdError
from hmpd.linux.claims import claim
from hmpd.linux.progress import SOCKET_NAME
from hmpd.linux.runtime import lock
from hmpd.linux.topology import configured_topology
from hmpd.measure.jobs import signals_interrupt
from hmpd.model import Decision, Machine
from hmpd.paths import make_private_runtime_dir
from hmpd.service.daemon import Daemon

RELEASE_S = 6.0  # a service looks for new claims every four seconds


@contextmanager
def workspace(runtime_dir: Path | None, settings: Settings | None = None) -> Iterator[Path]:
    """A runtime directory. Meanwhile an installed service keeps off all that we start."""
    with claim(), signals_interrupt():
        _await_release(configured_topology(settings or Settings()).machine)
        folder = runtime_dir or make_private_runtime_dir()
        try:
            yield folder.absolute()
        finally:
            if not runtime_dir:
                shutil.rmtree(folder, ignore_errors=True)


def _await_release(machine: Machine) -> None:
    """A service may have pinned this process as it started, and commands would inherit that."""
    deadline = time.monotonic() + RELEASE_S * (len(machine.classes) > 1)
    while machine.class_of(frozenset(os.sched_getaffinity(0))) and time.monotonic() < deadline:
        time.sleep(0.05)


def reporting_to(runtime_dir: Path) -> dict[str, str]:
    return {"HMPD_PROGRESS": str(runtime_dir / SOCKET_NAME)}


@contextmanager
def running(
    daemon: Daemon, watch: Callable[[Decision], None], duration_s: float = float("inf")
) -> Iterator[Future[None]]:
    """Run the daemon in a thread, where Ctrl-C cannot catch it halfway through a move."""
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with daemon, ThreadPoolExecutor(1) as thread:
        try:
            future = thread.submit(daemon.run, duration_s, watch)
            yield future
        finally:
            daemon.stop()
    resource.setrlimit(resource.RLIMIT_NOFILE, files)  # the next command would inherit the daemon's
    future.result()
    if fault := daemon.manager.loop.fault:
        raise HmpdError(f"the policy failed: {fault!r}")


@contextmanager
def discarding_reports(runtime_dir: Path) -> Iterator[None]:
    """Stands in for the daemon, so that a program which reports does the same in every arm."""
    path, over = runtime_dir / SOCKET_NAME, False

    def discard() -> None:
        while not over:
            sink.recv(1)

    with (
        lock(runtime_dir),
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sink,
        ThreadPoolExecutor(1) as thread,
    ):
        path.unlink(missing_ok=True)
        sink.bind(str(path))
        try:
            thread.submit(discard)
            yield
        finally:
            over = True
            sink.shutdown(socket.SHUT_RD)
            path.unlink(missing_ok=True)
