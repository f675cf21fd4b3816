"""The daemon: it runs an interval when one is due, and serves clients in between."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Self

from hmpd.config import Settings
from hmpd.errors import HmpdError
from hmpd.files.store import ModelStore
from hmpd.linux.backend import LinuxBackend
from hmpd.linux.runtime_dir import lock
from hmpd.linux.sampling.loadavg import LoadAverage
from hmpd.model import Attention, Decision
from hmpd.service import metrics
from hmpd.service.api import handlers
from hmpd.service.api.messages import encode
from hmpd.service.api.sockets import Sockets
from hmpd.service.arrival_watch import Watch
from hmpd.service.event_loop import EventLoop, allow_many_files
from hmpd.service.interval import SHORTEST_SAMPLE_S, Pace
from hmpd.service.log import EventLog
from hmpd.service.manager import Manager, checked_policy
from hmpd.service.notify import Notifier
from hmpd.service.parking import Parking
from hmpd.service.status.history import History
from hmpd.service.status.view import View
from hmpd.text import printable

log = logging.getLogger(__name__)

SCOPE_CHECK_S = 2.0


class Daemon:
    """Use it as `with Daemon(...) as daemon: daemon.run()`. Leaving releases every thread.

    Making one checks the settings and takes the lock, and moves nothing. `reread` gives the
    settings for a reload. A daemon that is `embedded` runs beside a command that is the real
    job: it logs little, and leaves systemd and the metrics port to others. A `steady` one is for
    measuring: it keeps to the configured interval, and counts every busy thread.
    """

    def __init__(
        self,
        settings: Settings,
        state_dir: Path,
        runtime_dir: Path,
        pids: Sequence[int] = (),
        *,
        record: Path | None = None,
        reread: Callable[[], Settings] | None = None,
        embedded: bool = False,
        steady: bool = False,
        sockets: Sockets | None = None,
    ) -> None:
        policy, store = checked_policy(settings, scoped=bool(pids)), ModelStore(state_dir)
        self._reread, self._embedded = reread or (lambda: settings), embedded
        self._steady = steady
        self._notifier = Notifier(wanted=not embedded)
        self._history, self._pace, self._parking = History(), Pace(settings.daemon), Parking()
        self._stopping = self._reload_wanted = False
        self._look_cost_s = 0.0
        self._on_decision: Callable[[Decision], None] | None = None
        with ExitStack() as stack:
            self._lock = stack.enter_context(lock(runtime_dir))
            self._event_loop = EventLoop(
                runtime_dir,
                read=partial(handlers.answer, self, False),
                change=partial(handlers.answer, self, True),
                scrape=lambda request: metrics.answer_scrape(request, self.view, self._history),
                sockets=sockets,
            )
            stack.enter_context(closing(self._event_loop))
            progress = self._event_loop.progress
            self.progress_path = progress.path
            backend = partial(
                LinuxBackend, runtime_dir=runtime_dir, pids=pids, progress=progress.take
            )
            self.manager = Manager(policy, store, backend, pids, record)
            stack.enter_context(closing(self.manager))
            self.manager.count_all = steady
            self._watch = Watch(self.manager, stack.enter_context(closing(LoadAverage())).read)
            self._resources = stack.pop_all()
        self.view: View = View(self.manager, self._history, self._pace)
        self._event_log = EventLog(self.manager, self._history, self.view, quiet=embedded)
        self._sampled_at = self._looked_at = self._saved_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def run(
        self, duration_s: float = math.inf, watch: Callable[[Decision], None] | None = None
    ) -> None:
        """Until `stop`, the end of the duration, or the end of the processes in scope."""
        self._on_decision = watch
        allow_many_files()
        self._offer_metrics()
        self._event_log.start()
        if self.manager.loop.rules.acts:  # a light thread shows only over whole intervals
            self._pace.rouse()
        self._resume_watch()
        self._tell_systemd()
        self._notifier.ready()
        ends_at = time.monotonic() + duration_s
        try:
            while not self._stopping and time.monotonic() < ends_at:
                self._do_next(ends_at)
        finally:
            self._notifier.stopping()
            self._parking.leave(self.manager.machine.cpus)
            self._event_loop.publish(encode({"result": {"stopped": True}}))

    def stop(self) -> None:
        """Safe in a signal handler and from another thread, as is `request_reload`."""
        self._stopping = True
        self._event_loop.wake()

    def request_reload(self) -> None:
        self._reload_wanted = True
        self._event_loop.wake()

    def reload(self) -> bool:
        """Whether the settings changed. Raises HmpdError, and keeps the old, if they are bad."""
        self._notifier.reloading()
        try:
            changed = self.manager.reconfigure(self._reread())
        except (HmpdError, OSError) as error:
            self.view.reload_problem = str(error)
            problem = f"{error}; the old settings stay in force"
            log.error("reload failed: %s", printable(problem), extra={"HMPD_EVENT": "reload"})
            raise (type(error) if isinstance(error, HmpdError) else HmpdError)(problem) from None
        else:
            self.view.reload_problem, self._pace.settings = None, self.manager.settings.daemon
            self._offer_metrics()
            log.info("reloaded the configuration", extra={"HMPD_EVENT": "reload"})
            if changed:
                self._sampled_at = time.monotonic()  # a new backend has only just begun to count
                self.act_now()
            return changed
        finally:
            self._tell_systemd()
            self._notifier.ready()

    def freshen(self) -> None:
        self._pace.rouse()
        if time.monotonic() >= self._sampled_at + self._pace.next_interval()[0]:
            self._interval()

    def act_now(self) -> None:
        shortest_s = min(SHORTEST_SAMPLE_S, self._pace.settings.interval)
        time.sleep(max(0.0, self._sampled_at + shortest_s - time.monotonic()))
        self._pace.rouse()
        self._interval()

    def _do_next(self, ends_at: float) -> None:
        """Do the one thing that is most due."""
        self._notifier.ping()
        due_at = self._sampled_at + self._pace.next_interval()[0]
        if self._watch.sample_at < due_at:
            earliest = self._sampled_at + self._pace.shortest_interval()
            due_at = min(due_at, max(self._watch.sample_at, earliest))
        look_at = self._looked_at + self._look_period_s()
        now = time.monotonic()
        if self._reload_wanted:
            self._reload_wanted = False
            with suppress(HmpdError):  # it is in the log
                self.reload()
        elif now >= due_at:
            self._event_loop.renew(self._lock)
            self._interval()
            self._event_loop.serve(until=0.0)  # even if intervals follow each other without a gap
        elif now >= look_at:
            self._event_loop.renew(self._lock)
            self._look_around()
        elif now >= self._watch.look_at:
            self._watch.look(now)
        else:
            until = min(due_at, look_at, ends_at, self._notifier.ping_at)
            self._event_loop.serve(until, self._watch.poll)

    def _look_around(self) -> None:
        """A lengthened interval must not delay the release of heirs, nor the end of a run."""
        self._looked_at, before = time.monotonic(), time.thread_time()
        self.manager.backend.sweep()
        self._stop_if_done()
        self._look_cost_s = time.thread_time() - before

    def _look_period_s(self) -> float:
        if self._history.decision.masks:
            return self._pace.spare_period(self._look_cost_s)
        return SCOPE_CHECK_S if self.manager.pids and not self._embedded else math.inf

    def _stop_if_done(self) -> None:
        if not self.manager.backend.scope_alive:
            log.info("every process in scope has ended")
            self.stop()

    def _interval(self) -> None:
        manager, before = self.manager, time.thread_time()
        self._sampled_at = self._looked_at = time.monotonic()
        decision = manager.step()
        self._history.add(decision, manager.loop)
        self._event_log.interval(self._pace)
        if self._event_loop.followed:
            self._event_loop.publish(encode({"result": self.view.event()}))
        if self._sampled_at >= self._saved_at + manager.settings.daemon.save_interval:
            self._saved_at = self._sampled_at
            manager.save()
        paced = decision._replace(attention=Attention()) if self._steady else decision
        self._pace.update(paced, time.thread_time() - before)
        if self._event_loop.followed:
            self._pace.rouse()
        self._resume_watch()
        self._tell_systemd()
        if self._pace.idle:
            self._parking.park(manager.machine.classes[-1].cpus)
        else:
            self._parking.leave(manager.machine.cpus)
        if self._on_decision:
            self._on_decision(decision)
        self._stop_if_done()

    def _resume_watch(self) -> None:
        if not self._steady:
            self._watch.sampled(time.monotonic(), self._pace.idle)

    def _tell_systemd(self) -> None:
        if self._notifier.listening:
            self._notifier.status(self._event_log.status_line(self._pace))

    def _offer_metrics(self) -> None:
        if not self._embedded:
            self._event_loop.offer_metrics(self.manager.settings.metrics)
