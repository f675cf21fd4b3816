"""The daemon's answers as text for people, 80 columns wide. Clients import this, so it is light."""

import pwd
import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from hmpd.cpulist import format_cpus
from hmpd.service.api import replies
from hmpd.service.api.messages import Target
from hmpd.service.api.replies import Status, Thread
from hmpd.text import clipped, counted, listing, printable, table, wrap

BAR = 20
NO_THREAD = "No thread is busy."
_WITHOUT_COUNTERS = (
    "Rules, pins and priorities (nice, CPUWeight=) still work. Speeds are taken from the cores' "
    "capacities, and learned only for programs that report their progress."
)

_CAUSES = {
    "idle": " while idle",
    "budget": ", lengthened to fit the budget",
    "policy": ", as the policy asks",
}
_MODES = {
    "paused": "paused until `hmpd resume`",
    "audit": "giving the kernel a turn",
    "stood-down": "standing down",
    "fault": "FAILED (see its log)",
}


class Cells(NamedTuple):
    """What tables say of a thread."""

    on: str
    mask: str
    state: str
    speedup: str
    sure: str
    moved: str


def status(state: Status) -> str:
    threads = state["threads"]
    tables = classes(state), _threads(threads)
    parts = _headline(state), _facts(state), *tables, *_advice(threads), _skipped(threads)
    return "\n\n".join(filter(None, parts))


def overview(state: Status) -> str:
    cost = f"{_cost(state)}; every {state['interval_s']:.3g} s; {counted(state['moves'], 'move')}"
    gain = state["audit"]["sentence"]
    return f"{_headline(state)}\n{_labelled('Cost', cost)}\n{_labelled('Gain', gain)}"


def explanation(answer: replies.Explanation) -> str:
    if threads := answer["threads"]:
        return "\n\n".join((*map(_explained, threads), *_advice(threads)))
    if "name" in answer:
        return _paragraph(f"{answer['name']}, which is {_processes(answer)}", answer["note"] or "")
    kind = "Process" if answer["id"] == answer["pid"] else "Thread"
    return _paragraph(f"{kind} {answer['id']}", answer["note"] or "")


def pinned(answer: replies.Pinned) -> str:
    """The order that was taken, and any thread on which it has not taken hold."""
    target = answer.get("name") or answer["id"]
    head = f"Pinned {target} to {answer['class']} whenever it runs, until `hmpd release {target}`."
    if "name" in answer:
        head += f" That is {_processes(answer)}. To hold later ones too, write a rule."
    if answer["dry_run"]:
        return f"{wrap(head)}\nThis daemon is a dry run, so nothing moves."
    return "\n\n".join([wrap(head), *(_explained(t) for t in answer["threads"] if not t["pinned"])])


def released(answer: replies.Released, target: Target) -> str:
    ids = ", ".join(map(str, answer["released"]))
    return wrap(f"Released {ids}." if ids else f"There was no pin on {target}.")


def event_lines(event: replies.Event, previous: replies.Event | None) -> Iterator[str]:
    """One line for each thing that happened, and so none for most intervals."""
    clock = time.strftime("%H:%M:%S", time.localtime(event["time"]))
    would = "would be " if event["dry_run"] else ""
    if previous and (missed := event["sequence"] - previous["sequence"] - 1):
        yield f"{clock} this reader fell behind, and missed {counted(missed, 'interval')}"
    if not previous or event["mode"] != previous["mode"]:
        yield f"{clock} hmpd is {_MODES.get(event['mode'], event['mode'])}"
    for move in event["moves"]:
        way = f"on {move['to']}" if move["to"] else f"on CPUs {format_cpus(move['cpus'])}"
        way += f", from {move['from']}" if move["from"] not in (None, move["to"]) else ""
        yield printable(f"{clock} {move['tid']} ({label(move)}) {would}held {way}: {move['why']}")
    for tid in event["released"]:
        yield f"{clock} {tid} {would}released"
    for notice in event["notices"]:
        yield printable(f"{clock} {notice['text']}")


def label(thread: replies.Names) -> str:
    """Its program, and its own name too if that is more than the start of the program's."""
    program, name = thread["program"], thread["name"]
    return program if program.startswith(name) else f"{program}/{name}"


@cache
def user_name(uid: int) -> str:
    """Looked up by the client, since a directory server could keep the daemon waiting."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def speedup(thread: Thread) -> float | None:
    """On the fastest class."""
    return next(iter((thread["speedups"] or {}).values()), None)


def cells(thread: Thread) -> Cells:
    return Cells(
        on=thread["running_on"] or "-",
        mask=clipped(format_cpus(thread["mask"]), 15),
        state=_state(thread),
        speedup=f"{ratio:.2f}" if (ratio := speedup(thread)) else "-",
        sure="-" if thread["confidence"] is None else f"{thread['confidence']:.0%}",
        moved=_span(thread["last_move"]["ago_s"]) if thread["last_move"] else "-",
    )


def _headline(state: Status) -> str:
    mode = _MODES.get(state["mode"], state["mode"]) + ", as a dry run" * state["dry_run"]
    return printable(
        f"hmpd {state['version']} is {mode}: policy {state['policy']}, "
        f"pid {state['pid']}, up {_span(state['uptime_s'])}"
    )


def _facts(state: Status) -> str:
    model = state["model"]
    execs = (
        f"{each['program']} (pid {each['pid']}), at --runtime-dir {each['runtime_dir']}"
        for each in state.get("execs", ())
    )
    scope = ", ".join(map(str, state["scope"]))
    pins = (f"{pin['id']} on {pin['class']}" for pin in state["pins"])
    facts = {
        "Scope": f"process {scope}, with descendants" if scope else "the whole machine",
        "Interval": f"{state['interval_s']:.3g} s{_CAUSES.get(state['interval_cause'], '')}; "
        f"{state['intervals']} so far, with {counted(state['moves'], 'move')}",
        "Cost": _cost(state),
        "Model": ("started warm" if model["warm"] else "started from nothing")
        + (f"; NOT SAVED: {model['problem']}" if model["problem"] else ""),
        "Counters": _counters(state["counters"]),
        "Gain": state["audit"]["sentence"],
        "Pins": ", ".join(pins),
        "Exec": "; ".join(execs),
        "Reload": state["reload_problem"] and f"FAILED: {state['reload_problem']}",
    }
    return "\n".join(_labelled(title, text) for title, text in facts.items() if text)


def _counters(counters: replies.Counters) -> str:
    if not counters["available"]:
        return f"{(counters['problem'] or 'off').rstrip('.')}. {_WITHOUT_COUNTERS}"
    if not counters.get("instructions", True):
        return f"instructions are not counted on every class. {_WITHOUT_COUNTERS}"
    if counters["problem"]:
        return f"working, but {counters['problem']}"
    return (
        "working; none is open, as none is needed now" if counters.get("open") == 0 else "working"
    )


def _cost(state: Status) -> str:
    cost = state["cost"]
    share = "?" if cost["cpu_share"] is None else f"{cost['cpu_share']:.2%}"
    budget = f"budget {cost['cpu_budget'] * 100:.3g}%"
    return f"{share} of a CPU ({budget}), {cost['rss_bytes'] / 1e6:.0f} MB"


def classes(state: Status) -> str:
    rows = [
        (
            core["name"],
            format_cpus(core["cpus"]),
            core["busy_threads"],
            f"{core['load']:.0%}",
            f"[{'#' * round(core['load'] * BAR):<{BAR}}]",
        )
        for core in state["classes"]
    ]
    return table(("CLASS", "CPUS", "BUSY THREADS", "LOAD", ""), rows, right=(2, 3))


def _threads(threads: Sequence[Thread]) -> str:
    if not threads:
        return NO_THREAD
    rows = [(t["tid"], label(t), f"{t['running']:.0%}", *cells(t)) for t in threads]
    header = ("TID", "THREAD", "CPU", "ON", "MASK", "STATE", "SPEEDUP", "SURE", "MOVED")
    return table(header, rows, right=(0, 2, 6, 7, 8), elastic=(1,))


def _advice(threads: Sequence[Thread]) -> Iterator[str]:
    """Once for each process."""
    advised = {t["pid"]: (t["program"], advice) for t in threads if (advice := t.get("advice"))}
    for pid, (program, advice) in advised.items():
        yield _paragraph(f"Advice for {program} (pid {pid})", advice)


def _processes(answer: replies.Explanation) -> str:
    names = [
        f"{each['pid']} ({each['program']}, of {user_name(each['uid'])})"
        for each in answer.get("processes", ())
    ]
    return f"process{'es' * (len(names) != 1)} {listing(names)}"


def _state(thread: Thread) -> str:
    if thread["skipped"]:
        return "skipped"
    if thread["pinned"]:
        return {"rule": "by rule", "manual": "by hand"}.get(thread["reason"] or "", "pinned")
    return "wanted" if thread["wanted"] else "free"


def _skipped(threads: Sequence[Thread]) -> str:
    by_reason: dict[str, list[str]] = {}
    for thread in threads:
        if thread["skipped"]:
            by_reason.setdefault(thread["why"], []).append(f"{thread['tid']} ({label(thread)})")
    return "\n".join(_paragraph(f"Skipped {listing(who)}", why) for why, who in by_reason.items())


def _explained(thread: Thread) -> str:
    title = f"Thread {thread['tid']} ({label(thread)})"
    if thread["tid"] != thread["pid"]:
        title += f" of process {thread['pid']}"
    lines = (wrap(text, "  ") for text in _sentences(thread))
    return "\n".join((wrap(f"{title}:"), *lines))


def _sentences(thread: Thread) -> Iterator[str]:
    yield thread["why"]
    yield from thread.get("notes", ())
    held = "is pinned" if thread["pinned"] else "is not pinned"
    if thread["wanted"] and not thread["pinned"]:
        held += f", though hmpd wants it on {thread['wanted']}"
    where = thread["running_on"] or "no one class"
    yield f"It runs on {where} with the mask {format_cpus(thread['mask'])}, and {held}."
    yield (
        f"In the last interval it ran {thread['running']:.0%} of the time, "
        f"and waited for a CPU {thread['waiting']:.0%}."
    )
    if thread["speedups"] and len(thread["speedups"]) > 1:
        *faster, (slowest, _) = thread["speedups"].items()
        speeds = " and ".join(f"{ratio:.2f} times as fast on {name}" for name, ratio in faster)
        sure = "" if thread["confidence"] is None else f" ({thread['confidence']:.0%} sure)"
        yield f"hmpd takes it to be {speeds} as on {slowest}{sure}."
    if move := thread["last_move"]:
        reason = "" if move["why"] == thread["why"] else f' The reason then: "{move["why"]}"'
        yield f"Its last move was {_span(move['ago_s'])} ago.{reason}"


def _paragraph(title: str, text: str) -> str:
    return "\n".join((wrap(f"{title}:"), wrap(text, "  ")))


def _labelled(title: str, text: str) -> str:
    return wrap(text, title.ljust(10))


def _span(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"
