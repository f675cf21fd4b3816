"""Answers requests. Which socket a request came through is all the permission that there is."""

import logging
import time
from typing import Protocol

from hmpd.errors import HmpdError, InputError, unknown
from hmpd.service.door import Reply
from hmpd.service.manager import Manager
from hmpd.service.orders import process_of
from hmpd.service.view import View
from hmpd.service.wire import CHANGING, Message, encode, parse_request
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
        if request["command"] in CHANGING and not may_change:
            raise HmpdError(f"{request['command']} needs the control socket; this one only reads")
        if request["command"] in CHANGING and request["expires"] < time.time():
            raise HmpdError("the request has expired")  # and its sender was told that it failed
        result = _HANDLERS[request["command"]](daemon, request)
        return Reply(encode({"result": result}), subscribe=request["command"] == "events")
    except HmpdError as error:
        return Reply(encode({"error": str(error), "status": error.status}))


def _status(daemon: Steerable, _: Message) -> Message:
    daemon.freshen()
    return daemon.view.status()


def _explain(daemon: Steerable, request: Message) -> Message:
    daemon.freshen()
    return daemon.view.explain(request["id"])


def _set_paused(daemon: Steerable, request: Message) -> Message:
    orders, paused = daemon.manager.orders, request["command"] == "pause"
    if changed := orders.paused != paused:
        orders.paused = paused
        log.info("paused" if paused else "resumed", extra={"HMPD_EVENT": request["command"]})
        daemon.act_now()
    return {"paused": paused, "changed": changed}


def _pin(daemon: Steerable, request: Message) -> Message:
    manager, target, place = daemon.manager, request["id"], request["class"].strip().lower()
    if place not in manager.machine.named:
        raise InputError(printable(unknown("class", place, manager.machine.named)))
    pid = process_of(target)
    if pid and not manager.backend.covers(pid):
        raise HmpdError(f"{target} was not pinned. {daemon.view.explain(target)['note']}")
    manager.orders.pin(target, place, thread=request["thread"] or pid != target)
    daemon.act_now()
    outcome = daemon.view.explain(target)
    threads = [t for t in outcome["threads"] if t["tid"] == target or not request["thread"]]
    if threads and all(thread["skipped"] for thread in threads):
        del manager.orders.pins[target]
        raise HmpdError(f"{target} was not pinned. {threads[0]['why']}")
    log.info("pinned %d to %s", target, place, extra={"HMPD_EVENT": "pin", "HMPD_PID": pid})
    return outcome | {
        "class": place,
        "threads": threads,
        "dry_run": manager.settings.daemon.dry_run,
    }


def _release(daemon: Steerable, request: Message) -> Message:
    orders, target = daemon.manager.orders, request["id"]
    if released := orders.release(target):
        log.info("released %d", target, extra={"HMPD_EVENT": "release"})
        daemon.act_now()
    elif (pid := process_of(target)) is None:
        raise InputError(f"there is no process or thread {target}")
    elif pid in orders.pins and not orders.pins[pid].thread:
        raise InputError(f"thread {target} is pinned with its whole process; release {pid}")
    return {"id": target, "released": released}


_HANDLERS = {
    "status": _status,
    "explain": _explain,
    "events": lambda daemon, request: {"following": True},
    "pause": _set_paused,
    "resume": _set_paused,
    "reload": lambda daemon, request: {"changed": daemon.reload()},
    "pin": _pin,
    "release": _release,
}
