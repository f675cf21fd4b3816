"""How threads, users, modes and times are written on every screen."""

import pwd
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from hmpd.cpulist import format_cpus
from hmpd.service.api import replies
from hmpd.service.api.replies import Thread
from hmpd.text import clipped, wrap

NO_THREAD = "No thread is busy."
MODES = {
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
    """Its speed on the fastest class against the slowest."""
    return next(iter((thread["speedups"] or {}).values()), None)


def cells(thread: Thread) -> Cells:
    return Cells(
        on=thread["running_on"] or "-",
        mask=clipped(format_cpus(thread["mask"]), 15),
        state=_state(thread),
        speedup=f"{ratio:.2f}" if (ratio := speedup(thread)) else "-",
        sure="-" if thread["confidence"] is None else f"{thread['confidence']:.0%}",
        moved=span(thread["last_move"]["ago_s"]) if thread["last_move"] else "-",
    )


def advice(threads: Sequence[Thread]) -> Iterator[str]:
    """Once for each process."""
    advised = {t["pid"]: (t["program"], text) for t in threads if (text := t.get("advice"))}
    for pid, (program, text) in advised.items():
        yield paragraph(f"Advice for {program} (pid {pid})", text)


def paragraph(title: str, text: str) -> str:
    return "\n".join((wrap(f"{title}:"), wrap(text, "  ")))


def span(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("m", 60):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{seconds:.0f}s"


def _state(thread: Thread) -> str:
    if thread["skipped"]:
        return "skipped"
    if thread["pinned"]:
        return {"rule": "by rule", "manual": "by hand"}.get(thread["reason"] or "", "pinned")
    return "wanted" if thread["wanted"] else "free"
