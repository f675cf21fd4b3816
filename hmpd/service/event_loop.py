"""Everything that the daemon listens to between intervals."""

import logging
import math
import os
import resource
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeAlias

import zmq

from hmpd.config import MetricsSettings
from hmpd.errors import HmpdError
from hmpd.linux.runtime_dir import Lock, LockedError, identity
from hmpd.service.api.messages import CONTROL_SOCKET, STATUS_SOCKET
from hmpd.service.api.server import Answer, Server, listen_on_loopback
from hmpd.service.api.sockets import MODES, Sockets, listen_on_path

log = logging.getLogger(__name__)

Poll: TypeAlias = Callable[[zmq.Poller, int], list[tuple[Any, int]]]


class EventLoop:
    """The caller holds the runtime directory's lock."""

    def __init__(
        self,
        runtime_dir: Path,
        read: Answer,
        change: Answer,
        scrape: Answer,
        sockets: Sockets | None = None,
    ) -> None:
        self._runtime_dir, self._scrape = runtime_dir, scrape
        self._answers = {CONTROL_SOCKET: change, STATUS_SOCKET: read}
        self._renewal_failed = False
        self._metrics = MetricsSettings()
        self._servers: dict[str, Server] = {}
        self._progress_rests_until = 0.0
        self._wake_fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, self._wake_fd)  # `wake` may be called during `close`
        with ExitStack() as stack:
            sockets = sockets or Sockets(runtime_dir)
            self.progress = sockets.progress
            self._progress_identity = identity(self.progress.path)
            stack.callback(self.progress.close)
            self._context = stack.enter_context(zmq.Context())
            stack.callback(self._close_servers)
            for name, listener in sockets.listeners.items():
                self._servers[name] = Server(self._context, listener, self._answers[name])
            self.close = stack.pop_all().close

    def renew(self, lock: Lock) -> None:
        """Make the folder, lock and sockets again if they were deleted. Raises HmpdError if another
        daemon has taken the folder, or at the second failure in a row: `rm -r` can cause one."""
        try:
            if lock.renew() | self._listen():
                log.warning("files in %s were deleted, and are made again", self._runtime_dir)
        except HmpdError as error:
            if self._renewal_failed or isinstance(error, LockedError):
                raise HmpdError(f"the runtime folder was deleted, and now: {error}") from None
            self._renewal_failed = True
        else:
            self._renewal_failed = False

    def offer_metrics(self, settings: MetricsSettings) -> None:
        """A port that is taken is no reason to stop managing threads. A reload tries it again."""
        if settings != self._metrics and "metrics" in self._servers:
            self._servers.pop("metrics").close()
        self._metrics = settings
        if settings.enabled and "metrics" not in self._servers:
            try:
                listener = listen_on_loopback(settings.port)
            except OSError as error:
                problem = os.strerror(error.errno or 0)
                log.warning("no metrics: metrics.port = %d: %s", settings.port, problem)
            else:
                self._servers["metrics"] = Server(self._context, listener, self._scrape)

    def wake(self) -> None:
        """Cut `serve` short, from any thread or a signal handler."""
        os.eventfd_write(self._wake_fd, 1)

    def serve(self, until: float, poll: Poll = zmq.Poller.poll) -> None:
        """Take progress reports until that time, a call of `wake`, or input from a client.
        `poll` does the waiting, and may return early with nothing."""
        poller, now, reports = zmq.Poller(), time.monotonic(), self.progress.fileno()
        poller.register(self._wake_fd, zmq.POLLIN)
        if now >= self._progress_rests_until:
            poller.register(reports, zmq.POLLIN)
        else:
            until = min(until, self._progress_rests_until)
        for server in self._servers.values():
            if not server.socket and now >= server.reopens_at:
                server.open()
            if server.socket:
                poller.register(server.socket, zmq.POLLIN)
                until = now if server.requests else until
            else:
                until = min(until, server.reopens_at)
        while reports in (ready := dict(poll(poller, math.ceil(max(0.0, until - now) * 1000)))):
            rest_s, now = self.progress.drain(), time.monotonic()
            self._progress_rests_until = now + rest_s
            if rest_s or now >= until or len(ready) > 1:
                break
        if self._wake_fd in ready:
            os.eventfd_read(self._wake_fd)
        for server in list(self._servers.values()):
            if server.socket in ready or server.requests:
                server.serve()

    @property
    def followed(self) -> bool:
        return any(server.subscribers for server in self._servers.values())

    def publish(self, data: bytes) -> None:
        for server in self._servers.values():
            server.publish(data)

    def _listen(self) -> bool:
        """Make the sockets that are missing, and say whether any was."""
        missing = [name for name in MODES if not self._servers[name].reachable]
        for name in missing:
            listener = listen_on_path(self._runtime_dir / name, MODES[name])
            self._servers[name].close()
            self._servers[name] = Server(self._context, listener, self._answers[name])
        if not self._progress_identity or identity(self.progress.path) != self._progress_identity:
            self.progress.rebind()
            self._progress_identity = identity(self.progress.path)
            return True
        return bool(missing)

    def _close_servers(self) -> None:
        for server in self._servers.values():
            server.close()


def allow_many_files() -> None:
    """ZeroMQ accepts clients before a server can count them, and they must not crowd out /proc."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
