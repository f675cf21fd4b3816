"""Finds the rule that decides for a thread."""

import os
from fnmatch import fnmatchcase
from functools import lru_cache

from hmpd.config import IGNORE, Rule, Settings
from hmpd.model import ThreadSample

COMM_BYTES = 15
_UNIT_KINDS = (".service", ".scope", ".slice")

DEFAULT_IGNORE = tuple(
    Rule(program=pattern, place=IGNORE, reason=reason, origin="the default ignore list")
    for pattern, reason in {
        "*.[eE][xX][eE]": "some games under Wine crash when the kind of core changes",
        "????????????.[eE][xX]": "a Wine program, whose name the kernel cut short",
        "?????????????.[eE]": "a Wine program, whose name the kernel cut short",
        "wine*": "Wine passes its mask on to the games that it starts",
        "rr": "rr's counters work on one kind of core only",
        "perf": "moving a benchmark spoils its timings",
        "hyperfine": "moving a benchmark spoils its timings",
    }.items()
)


class Rules:
    """The user's rules in order, then the default ignore list."""

    def __init__(self, settings: Settings) -> None:
        self.all = settings.rule + (DEFAULT_IGNORE if settings.daemon.default_ignore else ())
        self._first_match = lru_cache(maxsize=4096)(self._search)

    def match(self, thread: ThreadSample) -> Rule | None:
        return self._first_match(thread.program, thread.name, thread.uid, thread.cgroup)

    def _search(self, program: str, name: str, uid: int, cgroup: str) -> Rule | None:
        for rule in self.all:
            if (
                (rule.program is None or _matches_comm(program, rule.program))
                and (rule.thread is None or _matches_comm(name, rule.thread))
                and (rule.user is None or rule.user == uid)
                and (rule.cgroup is None or _matches_cgroup(cgroup, rule.cgroup))
                and (rule.unit is None or _matches_unit(cgroup, rule.unit))
            ):
                return rule
        return None


def _matches_comm(comm: str, pattern: str) -> bool:
    """The kernel cuts names short, so a name written in full matches what is left of it."""
    return fnmatchcase(comm, pattern) or comm == _as_comm(pattern)


def _as_comm(name: str) -> str:
    return os.fsdecode(name.encode(errors="replace")[:COMM_BYTES])


def _matches_cgroup(cgroup: str, pattern: str) -> bool:
    """A cgroup includes those below it."""
    return fnmatchcase(f"/{cgroup.strip('/')}/".replace("//", "/"), _subtree(pattern))


def _subtree(pattern: str) -> str:
    return f"/{pattern.strip('/')}/*".replace("//", "/")


def _matches_unit(cgroup: str, pattern: str) -> bool:
    """As for systemctl, a bare name means a service."""
    return any(
        fnmatchcase(part, pattern) or fnmatchcase(part, f"{pattern}.service")
        for part in cgroup.split("/")
        if part.endswith(_UNIT_KINDS)
    )
