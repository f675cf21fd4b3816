"""Finds which selectors match a thread. An answer has bit N set for the selector at position N."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_

from hmpd.config import MATCHERS, Selector
from hmpd.core.globs import Globs
from hmpd.core.names import kernel_name, units_of
from hmpd.model import ThreadSample

_FIELDS = {"thread": "name", "user": "uid", "cgroup": "cgroup", "unit": "cgroup"}


class Matcher:
    """`fields` names all that it reads of a thread."""

    def __init__(self, selectors: Sequence[Selector | None]) -> None:
        given = [(selector, 1 << n) for n, selector in enumerate(selectors) if selector]
        patterns = {
            key: [(pattern, bit) for selector, bit in given for pattern in selector.patterns(key)]
            for key in MATCHERS
        }
        self._all = sum(bit for _, bit in given)
        self._without = {
            key: sum(bit for selector, bit in given if not selector.patterns(key))
            for key in MATCHERS
        }
        paths = [(pattern, bit) for pattern, bit in patterns["program"] if "/" in pattern]
        # The kernel's name may hold a slash, as `kworker/0` does, but must not pass for a path.
        names = [(pattern, bit) for pattern, bit in patterns["program"] if pattern[0] != "/"]
        self._paths, self._programs, self._cut_programs = Globs(paths), Globs(names), _cut(names)
        self._threads, self._cut_threads = Globs(patterns["thread"]), _cut(patterns["thread"])
        self._users = Globs(pair for pair in patterns["user"] if pair[0].isdecimal())
        self._cgroups = Globs((_subtree(pattern), bit) for pattern, bit in patterns["cgroup"])
        # As for systemctl, a bare name means a service.
        self._units = Globs(
            (pattern + kind, bit) for pattern, bit in patterns["unit"] for kind in ("", ".service")
        )
        used = {field for key, field in _FIELDS.items() if patterns[key]}
        self.fields = frozenset({"program", "file_name", *used, *(["path"] if paths else [])})

    def matching(self, thread: ThreadSample) -> int:
        without = self._without
        found = without["program"] | self._by_program(thread)
        if "uid" in self.fields:
            found &= without["user"] | self._users.matching(str(thread.uid))
        if found & ~without["thread"]:
            by_name = self._threads.matching(thread.name) | self._cut_threads.get(thread.name, 0)
            found &= without["thread"] | by_name
        if found & ~without["cgroup"]:
            found &= without["cgroup"] | self._cgroups.matching(_folder(thread.cgroup))
        if found & ~without["unit"]:
            units = map(self._units.matching, units_of(thread.cgroup))
            found &= reduce(or_, units, without["unit"])
        return found

    def names_path(self, path: str) -> bool:
        return bool(self._paths.matching(path))

    def covering(self, selector: Selector) -> int:
        """Those that are sure to match every thread that this one does. It may miss some."""
        by_key: dict[str, Callable[[str], int]] = {
            "program": lambda text: self._programs.covering(text) | self._paths.covering(text),
            "thread": self._threads.covering,
            "user": self._users.covering,
            "cgroup": lambda pattern: self._cgroups.covering(_subtree(pattern)),
            "unit": self._units.covering,
        }
        found = self._all
        for key, covering in by_key.items():
            covers = [covering(pattern) for pattern in selector.patterns(key)]
            found &= self._without[key] | (reduce(and_, covers) if covers else 0)
        return found

    def _by_program(self, thread: ThreadSample) -> int:
        comm, file_name = thread.program, thread.file_name
        found = self._programs.matching(comm)
        if file_name and file_name != comm:
            found |= self._programs.matching(file_name)
        if comm in self._cut_programs and kernel_name(file_name) != comm:
            found |= self._cut_programs[comm]  # the rest of its name is not known
        return found | self._paths.matching(thread.path) if thread.path else found


def positions(bits: int) -> Iterator[int]:
    """Those of the bits that are set, lowest first."""
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest


def _cut(patterns: Iterable[tuple[str, int]]) -> dict[str, int]:
    """What the kernel would keep of each long name."""
    found: dict[str, int] = {}
    for pattern, bit in patterns:
        if (kept := kernel_name(pattern)) != pattern:
            found[kept] = found.get(kept, 0) | bit
    return found


def _folder(cgroup: str) -> str:
    return f"/{cgroup.strip('/')}/".replace("//", "/")


def _subtree(pattern: str) -> str:
    """A cgroup includes those below it."""
    return f"{_folder(pattern)}*"
