"""Watches for arrivals between intervals, and decides which of them are worth a sample."""

import math
import select
import time
from collections.abc import Callable
from typing import Any

import zmq

from hmpd.linux.sampling.arrivals import Change, Kind
from hmpd.linux.sampling.loadavg import Activity
from hmpd.service.budget import CpuDebt
from hmpd.service.interval import AIM
from hmpd.service.manager import Manager

PERIOD_S, IDLE_PERIOD_S = 0.1, 0.15  # waking up is most of what an idle machine pays
RECHECK_S = 0.03  # between looks at a thread that may prove busy; several of the kernel's ticks

# Changes that nothing singles out are rationed by session, so that a build, or a script that
# starts one short job after another, costs one sample in SESSION_REST_S.
SESSION_BURST, SESSION_REST_S = 2, 4.0

# Searches for threads that woke or stopped get this share of a CPU, over SEARCH_SPAN_S.
SEARCH_SHARE, IDLE_SEARCH_SHARE, SEARCH_SPAN_S = 0.0005, 0.00015, 40.0
# What a step of a search costs outside the part that can be timed, and what an extra wake-up does.
STEP_S, WAKE_S = 5e-5, 1e-4


class Watch:
    """`sample_at` is when a change calls for a sample, on the clock of `time.monotonic`."""

    def __init__(self, manager: Manager, read: Callable[[], Activity]) -> None:
        self._manager, self._read = manager, read
        self.look_at = self.sample_at = math.inf
        # Whether a short second sample must follow the next one; true for the very first.
        self._again = True
        # By session: when it may again cause SESSION_BURST samples.
        self._rested_at: dict[int, float] = {}
        self._asking: set[int] = set()  # the sessions that the next sample will serve
        self._ordinary: set[tuple[int, str, int, int]] = set()  # kinds of thread already judged
        self._favoured: set[int] = set()  # busy threads that were singled out
        self._searches = CpuDebt(1.0)  # in seconds of their share
        self._search_share = 1.0
        self._search_cost_s = self._search_at = self._hurry_at = 0.0
        self._period_s = PERIOD_S

    def sampled(self, now: float, idle: bool = False) -> None:
        """A sample has been taken, for whatever reason."""
        manager, self._period_s = self._manager, IDLE_PERIOD_S if idle else PERIOD_S
        rested_at = {session: at for session, at in self._rested_at.items() if at > now}
        for session in self._asking:
            owed_s = min(rested_at.get(session, now) - now, (SESSION_BURST - 1) * SESSION_REST_S)
            rested_at[session] = now + owed_s + SESSION_REST_S
        self._rested_at, self._asking, self._ordinary = rested_at, set(), set()
        self._favoured &= {thread.tid for thread in manager.decision.sample.threads}
        # What a thread has done since it woke or slept is lost in the long interval just ended.
        self.sample_at, self._again = now + PERIOD_S if self._again else math.inf, False
        share = IDLE_SEARCH_SHARE if idle else SEARCH_SHARE
        self._search_share = min(share, (1 - AIM) * manager.settings.daemon.cpu_budget)
        if len(manager.machine.classes) < 2 or manager.orders.paused:
            self.look_at = math.inf
        elif self.look_at == math.inf:
            self.look_at = now + PERIOD_S

    def look(self, now: float) -> bool:
        """Whether `sample_at` has come nearer."""
        activity, arrivals = self._read(), self._manager.backend.arrivals
        self.look_at = now + self._period_s
        unexplained = activity.runnable != arrivals.runnable and now >= self._search_at
        if activity.last_id == arrivals.last_id and not (unexplained or arrivals.waiting):
            return False
        changes, before = arrivals.newcomers(activity), self.sample_at
        if arrivals.undecided:
            self.look_at = now + RECHECK_S
        if arrivals.searching or (unexplained and activity.runnable != arrivals.runnable):
            changes += self._search(activity, now)
        for change in changes:
            self._consider(change, now)
        return self.sample_at < before

    def poll(self, poller: zmq.Poller, timeout_ms: int) -> list[tuple[Any, int]]:
        """Like `poller.poll`, but it looks meanwhile, and returns early for a change.

        ZeroMQ's own poll would double the cost of each look, so this waits on its descriptors.
        """
        now = time.monotonic()
        until = now + timeout_ms / 1000
        if self.look_at >= until:
            return poller.poll(timeout_ms)
        descriptors = select.poll()
        for source, _ in poller.sockets:
            descriptors.register(source, select.POLLIN)
        while not (ready := poller.poll(0)):
            while not descriptors.poll(max(0.0, min(self.look_at, until) - now) * 1000):
                if (now := time.monotonic()) >= until or self.look(now):
                    return []
            now = time.monotonic()
        return ready

    def _search(self, activity: Activity, now: float) -> list[Change]:
        """Search for the thread that woke or stopped. If the count of runnable threads keeps
        changing, searches first lose their quick rechecks and then grow rarer, to bound their
        cost."""
        arrivals, before = self._manager.backend.arrivals, time.thread_time()
        changes = arrivals.search(activity)
        self._search_cost_s += time.thread_time() - before + STEP_S
        if not arrivals.searching:
            self._searches.add(self._search_cost_s / self._search_share, now)
            self._search_cost_s = 0.0
            self._hurry_at = self._searches.falls_to(SEARCH_SPAN_S / 2)
            self._search_at = self._searches.falls_to(SEARCH_SPAN_S)
        elif now >= self._hurry_at:
            self.look_at = now + RECHECK_S
            self._search_cost_s += WAKE_S
        return changes

    def _consider(self, change: Change, now: float) -> None:
        manager, (kind, tid, stat) = self._manager, change
        if kind is Kind.STARTED and tid in manager.decision.masks:
            return
        if kind in (Kind.SLEPT, Kind.ENDED) and len(manager.decision.sample.threads) < 2:
            return  # no other thread could use its core
        if self.sample_at <= now or self._singled_out(change):
            due_at = now
        elif manager.loop.audit.in_trial:  # an early sample would spoil it
            due_at = math.inf
        else:
            self._asking.add(stat.session)
            rested_at = self._rested_at.get(stat.session, now)
            due_at = max(now, rested_at - (SESSION_BURST - 1) * SESSION_REST_S)
        self.sample_at = min(self.sample_at, due_at)
        if kind is Kind.STARTED:
            manager.backend.arrivals.follow(change)
        self._again |= due_at == now and kind in (Kind.WOKE, Kind.SLEPT)

    def _singled_out(self, change: Change) -> bool:
        kind, tid, stat = change
        held = tid in self._manager.decision.masks
        if kind in (Kind.SLEPT, Kind.ENDED):  # the others may have been moved aside for it
            return tid in self._favoured or (held and kind is Kind.ENDED)
        if held or (alike := (stat.session, stat.name, stat.nice, stat.policy)) in self._ordinary:
            return False
        if self._manager.singles_out(tid):
            self._favoured.add(tid)
            return True
        self._ordinary.add(alike)
        return False
