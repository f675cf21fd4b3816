"""Answers requests. Which socket a request came through is all the permission that there is."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from hmpd.errors import HmpdError, InputError, unknown
from hmpd.service import processes
from hmpd.service.api import replies
from hmpd.service.api.messages import CHANGING, Command, Request, Target, encode, parse_request
from hmpd.service.api.server import Reply
from hmpd.service.manager import Manager
from hmpd.service.orders import process_of
from hmpd.service.status.view import View
from hmpd.text import printable

log = logging.getLogger(__name__)


class Steerable(Protocol):
    manager: Manager
    view: View

    def freshen(self) -> None:
        """Bring the last sample up to date, if idleness has let it age."""

    def act_now(self) -> None:
        """Run an interval at once."""

    def reload(self) -> bool: ...


def answer(daemon: Steerable, may_change: bool, line: bytes) -> Reply:
    try:
        request = parse_request(line)
        if request.command in CHANGING and not may_change:
            raise HmpdError(f"{request.command} needs the control socket; this one only reads")
        if request.command in CHANGING and request.expires < time.time():
            # Its client has timed out, and has reported a failure.
            raise HmpdError("the request has expired")
        result = _HANDLERS[request.command](daemon, request)
        return Reply(encode({"result": result}), subscribe=request.command is Command.EVENTS)
    except HmpdError as error:
        return Reply(encode({"error": str(error), "status": error.status}))


def _status(daemon: Steerable, _: Request) -> replies.Status:
    daemon.freshen()
    return daemon.view.status()


def _explain(daemon: Steerable, request: Request) -> replies.Explanation:
    daemon.freshen()
    return _look_up(daemon, request.target)[1]()


def _rules(daemon: Steerable, _: Request) -> replies.RuleList:
    from hmpd.service.status.rule_report import report  # difflib is large, and seldom wanted

    daemon.freshen()
    running = list(processes.running(daemon.manager.backend.covers))
    return report(daemon.manager.loop.rules, daemon.view.rule_uses(), running)


def _set_paused(daemon: Steerable, request: Request) -> replies.Changed:
    orders, paused = daemon.manager.orders, request.command is Command.PAUSE
    if changed := orders.paused != paused:
        orders.paused = paused
        log.info("paused" if paused else "resumed", extra={"HMPD_EVENT": request.command.value})
        daemon.act_now()
    return {"paused": paused, "changed": changed}


def _save(daemon: Steerable, _: Request) -> replies.Saved:
    daemon.manager.save()
    return {"problem": daemon.manager.save_problem}


def _pin(daemon: Steerable, request: Request) -> replies.Pinned:
    manager, target, place = daemon.manager, request.target, request.place.strip().lower()
    if place not in manager.machine.named:
        raise InputError(printable(unknown("class", place, manager.machine.named)))
    ids, explain = _look_up(daemon, target)
    pids = {each: process_of(each) for each in ids}
    if not all(manager.backend.covers(pid) for pid in pids.values() if pid):
        raise HmpdError(f"{target} was not pinned. {explain()['note']}")
    try:
        with manager.orders.tentatively():
            for each, pid in pids.items():
                if pid or each == target:  # one of many that have the name may just have ended
                    manager.orders.pin(each, place, thread=request.thread or pid != each)
            daemon.act_now()
            outcome = explain()
            threads = [t for t in outcome["threads"] if t["tid"] in pids or not request.thread]
            if _all_refused(threads, len(ids)):
                raise HmpdError(f"{printable(str(target))} was not pinned. {threads[0]['why']}")
    except HmpdError:
        if manager.orders.pins:
            daemon.act_now()  # the refused order may have displaced an earlier one's mask
        raise
    for each, pid in pids.items():
        log.info("pinned %d to %s", each, place, extra={"HMPD_EVENT": "pin", "HMPD_PID": pid})
    dry_run = manager.settings.daemon.dry_run
    return {**outcome, "class": place, "threads": threads, "dry_run": dry_run}


def _all_refused(threads: Sequence[replies.Thread], processes: int) -> bool:
    """A process that sleeps has no threads listed, and may take the pin when it wakes."""
    return len({t["pid"] for t in threads}) >= processes and all(t["skipped"] for t in threads)


def _release(daemon: Steerable, request: Request) -> replies.Released:
    orders, target = daemon.manager.orders, request.target
    released = [tid for each in _look_up(daemon, target)[0] for tid in orders.release(each)]
    if released:
        log.info("released %s", printable(str(target)), extra={"HMPD_EVENT": "release"})
        daemon.act_now()
    if isinstance(target, str):
        return {"id": None, "released": released}
    if not released:
        if (pid := process_of(target)) is None:
            raise InputError(f"there is no process or thread {target}")
        if pid in orders.pins and not orders.pins[pid].thread:
            raise InputError(f"thread {target} is pinned with its whole process; release {pid}")
    return {"id": target, "released": released}


def _look_up(
    daemon: Steerable, target: Target
) -> tuple[list[int], Callable[[], replies.Explanation]]:
    """The ids that a target stands for, and a way to explain them after any later interval."""
    if isinstance(target, int):
        return [target], lambda: daemon.view.explain(target)
    found = processes.named(target, list(processes.running(daemon.manager.backend.covers)))
    return [process.pid for process in found], lambda: daemon.view.explain_name(target, found)


_HANDLERS: dict[Command, Callable[[Steerable, Request], Mapping[str, object]]] = {
    Command.STATUS: _status,
    Command.EXPLAIN: _explain,
    Command.RULES: _rules,
    Command.EVENTS: lambda daemon, request: {"following": True},
    Command.PAUSE: _set_paused,
    Command.RESUME: _set_paused,
    Command.RELOAD: lambda daemon, request: replies.Changed(changed=daemon.reload()),
    Command.SAVE: _save,
    Command.PIN: _pin,
    Command.RELEASE: _release,
}
