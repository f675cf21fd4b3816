"""The daemon's answers as text for people, 80 columns wide. Clients import this, so it is light."""

import time
from collections.abc import Iterator

from hmpd.cpulist import format_cpus
from hmpd.service.wire import Message
from hmpd.text import printable, table, wrap

BAR = 20
MAX_NAMED = 6  # threads in a list of those that share a reason

_CAUSES = {"configured": "", "idle": " while idle", "budget": ", lengthened to fit the budget"}
_MODES = {
    "paused": "paused until `hmpd resume`",
    "audit": "giving the kernel a turn",
    "stood-down": "standing down",
    "fault": "FAILED (see its log)",
}


def status(state: Message) -> str:
    parts = (_headline(state), _facts(state), _classes(state), _threads(state), _skipped(state))
    return "\n\n".join(filter(None, parts))


def top(state: Message) -> str:
    cost = f"{_cost(state)}; every {state['interval_s']:.3g} s; {counted(state['moves'], 'move')}"
    head = f"{_headline(state)}\n{_labelled('Cost', cost)}\n{_labelled('Gain', _gain(state))}"
    return "\n\n".join((head, _classes(state), _threads(state)))


def explanation(answer: Message) -> str:
    if not answer["threads"]:
        kind = "Process" if answer["id"] == answer["pid"] else "Thread"
        return _paragraph(f"{kind} {answer['id']}", answer["note"])
    return "\n\n".join(map(_explained, answer["threads"]))


def pinned(answer: Message) -> str:
    """The order that was taken, and any thread on which it has not taken hold."""
    target = answer["id"]
    head = f"Pinned {target} to {answer['class']} whenever it runs, until `hmpd release {target}`."
    if answer["dry_run"]:
        return f"{head}\nThis daemon is a dry run, so nothing moves."
    return "\n\n".join([head, *(_explained(t) for t in answer["threads"] if not t["pinned"])])


def event_lines(event: Message, previous: Message | None) -> Iterator[str]:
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
        yield printable(f"{clock} {move['tid']} ({move['name']}) {would}held {way}: {move['why']}")
    for tid in event["released"]:
        yield f"{clock} {tid} {would}released"
    for notice in event["notices"]:
        yield printable(f"{clock} {notice['text']}")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _headline(state: Message) -> str:
    mode = _MODES.get(state["mode"], state["mode"]) + ", as a dry run" * state["dry_run"]
    return printable(
        f"hmpd {state['version']} is {mode}: policy {state['policy']}, "
        f"pid {state['pid']}, up {_span(state['uptime_s'])}"
    )


def _facts(state: Message) -> str:
    model, counters = state["model"], state["counters"]
    scope = ", ".join(map(str, state["scope"]))
    pins = (f"{pin['id']} on {pin['class']}" for pin in state["pins"])
    facts = {
        "Scope": f"process {scope}, with descendants" if scope else "the whole machine",
        "Interval": f"{state['interval_s']:.3g} s{_CAUSES.get(state['interval_cause'], '')}; "
        f"{state['intervals']} so far, with {counted(state['moves'], 'move')}",
        "Cost": _cost(state),
        "Model": ("started warm" if model["warm"] else "started from nothing")
        + (f"; NOT SAVED: {model['problem']}" if model["problem"] else ""),
        "Counters": "working" if counters["available"] else counters["problem"] or "off",
        "Gain": _gain(state),
        "Pins": ", ".join(pins),
        "Reload": state["reload_problem"] and f"FAILED: {state['reload_problem']}",
    }
    return "\n".join(_labelled(label, text) for label, text in facts.items() if text)


def _gain(state: Message) -> str:
    return str(state["audit"]["sentence"])


def _cost(state: Message) -> str:
    cost = state["cost"]
    share = "?" if cost["cpu_share"] is None else f"{cost['cpu_share']:.2%}"
    budget = f"budget {cost['cpu_budget'] * 100:.3g}%"
    return f"{share} of a CPU ({budget}), {cost['rss_bytes'] / 1e6:.0f} MB"


def _classes(state: Message) -> str:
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


def _threads(state: Message) -> str:
    if not state["threads"]:
        return "No thread is busy."
    fastest = state["classes"][0]["name"]
    rows = [
        (
            thread["tid"],
            _clipped(printable(thread["name"]), 15),
            f"{thread['running']:.0%}",
            thread["running_on"] or "-",
            _clipped(format_cpus(thread["mask"]), 15),
            _state(thread),
            f"{speedup:.2f}" if (speedup := (thread["speedups"] or {}).get(fastest)) else "-",
            "-" if thread["confidence"] is None else f"{thread['confidence']:.0%}",
            _span(thread["last_move"]["ago_s"]) if thread["last_move"] else "-",
        )
        for thread in state["threads"]
    ]
    header = ("TID", "THREAD", "CPU", "ON", "MASK", "STATE", "SPEEDUP", "SURE", "MOVED")
    return table(header, rows, right=(0, 2, 6, 7, 8))


def _state(thread: Message) -> str:
    if thread["skipped"]:
        return "skipped"
    if thread["pinned"]:
        return {"rule": "by rule", "manual": "by hand"}.get(thread["reason"], "pinned")
    return "wanted" if thread["wanted"] else "free"


def _skipped(state: Message) -> str:
    by_reason: dict[str, list[str]] = {}
    for thread in state["threads"]:
        if thread["skipped"]:
            by_reason.setdefault(thread["why"], []).append(f"{thread['tid']} ({thread['name']})")
    return "\n".join(_paragraph(f"Skipped {_listing(who)}", why) for why, who in by_reason.items())


def _explained(thread: Message) -> str:
    title = f"Thread {thread['tid']} ({thread['name']})"
    if thread["tid"] != thread["pid"]:
        title += f" of process {thread['pid']} ({thread['program']})"
    lines = (wrap(text, "  ") for text in _sentences(thread))
    return "\n".join((wrap(f"{title}:"), *lines))


def _sentences(thread: Message) -> Iterator[str]:
    yield thread["why"]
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


def _listing(names: list[str]) -> str:
    rest = len(names) - MAX_NAMED
    return ", ".join(names[:MAX_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _paragraph(title: str, text: str) -> str:
    return "\n".join((wrap(f"{title}:"), wrap(text, "  ")))


def _labelled(label: str, text: str) -> str:
    return wrap(text, label.ljust(10))


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}+"


def _span(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"
