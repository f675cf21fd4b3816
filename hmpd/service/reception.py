"""Everything that the daemon listens to between intervals."""

import logging
import math
import os
import resource
import time
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

import zmq

from hmpd.config import MetricsSettings
from hmpd.linux.progress import ProgressSocket
from hmpd.service.door import Answer, Door, listen_on_loopback, listen_on_path
from hmpd.service.wire import CONTROL_SOCKET, STATUS_SOCKET

log = logging.getLogger(__name__)


class Reception:
    """The caller holds the runtime directory's lock."""

    def __init__(self, runtime_dir: Path, read: Answer, change: Answer, scrape: Answer) -> None:
        self._scrape = scrape
        self._metrics = MetricsSettings()
        self._doors: dict[str, Door] = {}
        self._progress_rests_until = 0.0
        self._bell = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        weakref.finalize(self, os.close, self._bell)  # another thread may ring during `close`
        with ExitStack() as stack:
            self.progress = ProgressSocket(runtime_dir)
            stack.callback(self.progress.close)
            self._context = stack.enter_context(zmq.Context())
            stack.callback(self._close_doors)
            for name, mode, answer in (CONTROL_SOCKET, 0o660, change), (STATUS_SOCKET, 0o666, read):
                listener = listen_on_path(runtime_dir / name, mode)
                self._doors[name] = Door(self._context, listener, answer)
            self.close = stack.pop_all().close

    def offer_metrics(self, settings: MetricsSettings) -> None:
        """A port that is taken is no reason to stop managing threads. A reload tries it again."""
        if settings != self._metrics and "metrics" in self._doors:
            self._doors.pop("metrics").close()
        self._metrics = settings
        if settings.enabled and "metrics" not in self._doors:
            try:
                listener = listen_on_loopback(settings.port)
            except OSError as error:
                problem = os.strerror(error.errno or 0)
                log.warning("no metrics: metrics.port = %d: %s", settings.port, problem)
            else:
                self._doors["metrics"] = Door(self._context, listener, self._scrape)

    def ring(self) -> None:
        """Cut `serve` short, from any thread or a signal handler."""
        os.eventfd_write(self._bell, 1)

    def serve(self, until: float) -> None:
        """Take progress reports until that time, the bell, or one piece of input from a client."""
        poller, now, reports = zmq.Poller(), time.monotonic(), self.progress.fileno()
        poller.register(self._bell, zmq.POLLIN)
        if now >= self._progress_rests_until:
            poller.register(reports, zmq.POLLIN)
        else:
            until = min(until, self._progress_rests_until)
        for door in self._doors.values():
            if not door.socket and now >= door.reopens_at:
                door.open()
            if door.socket:
                poller.register(door.socket, zmq.POLLIN)
                until = now if door.requests else until
            else:
                until = min(until, door.reopens_at)
        while reports in (ready := dict(poller.poll(math.ceil(max(0.0, until - now) * 1000)))):
            rest_s, now = self.progress.drain(), time.monotonic()
            self._progress_rests_until = now + rest_s
            if rest_s or now >= until or len(ready) > 1:
                break
        if self._bell in ready:
            os.eventfd_read(self._bell)
        for door in list(self._doors.values()):
            if door.socket in ready or door.requests:
                door.serve()

    @property
    def followed(self) -> bool:
        return any(door.subscribers for door in self._doors.values())

    def publish(self, data: bytes) -> None:
        for door in self._doors.values():
            door.publish(data)

    def _close_doors(self) -> None:
        for door in self._doors.values():
            door.close()


def allow_many_files() -> None:
    """ZeroMQ accepts clients before a door can count them, and they must not crowd out /proc."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
