"""The record of pins, from which they can be undone after the daemon has died.

It is replaced whole, so a reader sees it as it was before a write or after it. It is not synced
to disk: masks do not outlive a boot either.
"""

import errno
import json
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from hmpd.cpulist import format_cpus, parse_cpus
from hmpd.errors import InputError
from hmpd.linux.kernel import Kernel
from hmpd.linux.procfs import TICK_NS, Stat
from hmpd.linux.runtime import trusts
from hmpd.model import CpuSet

FORMAT = 1
MAX_BYTES = 4 << 20
_MAX_ID = 1 << 22
_MAX_NS = 1 << 63


@dataclass(slots=True, eq=False)
class Pin:
    """A thread that has or lately had a mask of ours, given or inherited."""

    pid: int
    tid: int
    start_ns: int
    program: str
    session: int
    cgroup: str
    old: CpuSet
    new: CpuSet
    since_ns: int  # any heir not yet found started after this,
    until_ns: int | None = None  # and, once the thread is released, before this
    process_start_ns: int = 0
    group: int | None = None  # its process group
    child_faults: int = 0  # its process's, when the pin began
    leader_alike: bool = False  # someone else had given its process's leader the same mask


def new_pin(
    pid: int,
    tid: int,
    start_ns: int,
    leader: Stat,
    cgroup: str,
    old: CpuSet,
    new: CpuSet,
    since_ns: int,
) -> Pin:
    pin = Pin(pid, tid, start_ns, leader.name, leader.session, cgroup, old, new, since_ns)
    pin.process_start_ns, pin.group = leader.start_ns, leader.group
    pin.child_faults = leader.child_faults if leader.start_ns < since_ns else 0
    return pin


class Stored(NamedTuple):
    data: bytes
    only_uid: int | None  # if a mere user wrote it, it has a say over that user's threads alone


class Store(Protocol):
    """Where the ledger's bytes are kept. Its `str` names it in messages."""

    def read(self) -> Stored | None: ...

    def write(self, data: bytes) -> None: ...

    def intact(self) -> bool:
        """Whether it is as it was last read or written."""

    def remove(self) -> None: ...

    def set_aside(self) -> Path: ...


class LedgerFile:
    def __init__(self, runtime_dir: Path) -> None:
        self.path = runtime_dir / "ledger.json"
        self._known: tuple[int, ...] | None = None

    def __str__(self) -> str:
        return str(self.path)

    def read(self) -> Stored | None:
        try:
            found = self.path.lstat()
        except FileNotFoundError:
            return None
        if not stat.S_ISREG(found.st_mode):
            raise InputError(f"{self}: not a regular file")
        with os.fdopen(os.open(self.path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            found = os.fstat(file.fileno())
            if found.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                raise InputError(f"{self}: other users can write to it, so it proves nothing")
            self._known = _version(found)
            trusted = trusts(found.st_uid, self.path.parent)
            return Stored(file.read(MAX_BYTES + 1), None if trusted else found.st_uid)

    def write(self, data: bytes) -> None:
        draft = self.path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            if os.geteuid() == 0:  # the service must be able to undo what root left in its folder
                owner = self.path.parent.stat().st_uid
                os.fchown(file.fileno(), owner, -1)
            file.write(data)
        written = _version(draft.lstat())
        draft.replace(self.path)
        self._known = written

    def intact(self) -> bool:
        try:
            return _version(self.path.lstat()) == self._known
        except OSError:
            return False

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)

    def set_aside(self) -> Path:
        return self.path.replace(self.path.with_suffix(".unusable"))


def _version(file: os.stat_result) -> tuple[int, ...]:
    return file.st_ino, file.st_size, file.st_mtime_ns


def encode(pins: Sequence[Pin], kernel: Kernel) -> bytes:
    entries = [
        {
            "pid": pin.pid,
            "tid": pin.tid,
            "start_ns": pin.start_ns,
            "program": pin.program,
            "session": pin.session,
            "cgroup": pin.cgroup,
            "old": format_cpus(pin.old),
            "new": format_cpus(pin.new),
            "since_ns": pin.since_ns,
            "until_ns": pin.until_ns,
            "process_start_ns": pin.process_start_ns,
            "group": pin.group,
            "child_faults": pin.child_faults,
            "leader_alike": pin.leader_alike,
        }
        for pin in pins
    ]
    where = {"boot_id": kernel.boot_id, "pid_namespace": kernel.pid_namespace}
    data = json.dumps({"format": FORMAT, **where, "pins": entries}).encode() + b"\n"
    if len(data) > MAX_BYTES:
        raise OSError(errno.EFBIG, f"more than {MAX_BYTES >> 20} MiB of pins")
    return data


def decode(data: bytes, kernel: Kernel) -> list[Pin]:
    """The pins that may still be in force. Raises ValueError for a ledger that cannot be used."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        ledger = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not a ledger: {error}") from None
    if (version := _field(ledger, "format", int)) != FORMAT:
        raise ValueError(f"its format is {version}, and this hmpd reads format {FORMAT}")
    if _field(ledger, "boot_id", str) != kernel.boot_id:
        return []
    if _field(ledger, "pid_namespace", int) != kernel.pid_namespace:
        raise ValueError("it was written in another PID namespace; run `hmpd restore` there")
    return [_pin(entry, kernel) for entry in _field(ledger, "pins", list)]


def _pin(entry: Any, kernel: Kernel) -> Pin:
    pid, tid = (_number(entry, key, 1, _MAX_ID) for key in ("pid", "tid"))
    start_ns, since_ns = (_number(entry, key, 0, _MAX_NS) for key in ("start_ns", "since_ns"))
    old, new = (_cpus(entry, key, kernel.possible) for key in ("old", "new"))
    program, cgroup = (_field(entry, key, str) for key in ("program", "cgroup"))
    session = _number(entry, "session", 0, _MAX_ID)
    pin = Pin(pid, tid, start_ns, program, session, cgroup, old, new, since_ns)
    # Without the field: a leader from the very tick of an heir's birth may be a later one.
    pin.process_start_ns = start_ns if tid == pid else max(0, min(start_ns, since_ns - TICK_NS))
    for key in "until_ns", "process_start_ns", "group", "child_faults":
        if entry.get(key) is not None:
            setattr(pin, key, _number(entry, key, 0, _MAX_NS))
    pin.leader_alike = "leader_alike" in entry and _field(entry, "leader_alike", bool)
    return pin


def _field(table: Any, key: str, kind: type) -> Any:
    if not isinstance(table, dict) or key not in table:
        raise ValueError(f"not a ledger: {key!r} is missing")
    if type(table[key]) is not kind:
        raise ValueError(f"{key!r} cannot be {table[key]!r:.80}")
    return table[key]


def _cpus(table: Any, key: str, possible: CpuSet) -> CpuSet:
    text = _field(table, key, str)
    if len(text) > len("8191,") * len(possible) or not (cpus := parse_cpus(text)) <= possible:
        raise ValueError(f"{key!r} cannot be {text!r:.80} on this machine")
    return cpus


def _number(table: Any, key: str, low: int, high: int) -> int:
    number: int = _field(table, key, int)
    if not low <= number <= high:
        raise ValueError(f"{key!r} cannot be {number!r:.80}")
    return number
