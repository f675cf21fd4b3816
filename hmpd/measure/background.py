"""What runs beside a command that is being measured."""

import resource
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from hmpd.errors import with_traceback
from hmpd.linux.runtime_dir import lock
from hmpd.linux.sampling.progress import SOCKET_NAME
from hmpd.model import Decision
from hmpd.service.daemon import Daemon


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
    resource.setrlimit(resource.RLIMIT_NOFILE, files)  # the daemon has raised this limit
    future.result()
    if fault := daemon.manager.loop.fault:
        raise with_traceback("the policy failed", fault)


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
