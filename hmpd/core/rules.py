"""Finds the rule that decides for a thread, among those whose conditions hold.

A set of rules is an integer, with bit N for the rule at position N.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any

from hmpd.config import IGNORE, LEARN, Rule, Settings
from hmpd.core.matching import Matcher, positions
from hmpd.core.names import kernel_name
from hmpd.model import Sample, ThreadSample

BUSY_LOAD = 0.1  # of one CPU, running or waiting, over all the threads that `while_busy` names
LINGER_S = 2.0  # for which they still count as busy, so that a short pause moves nothing
SPARE_NAMES = 2048  # cached beyond twice the threads of a sample


class Rules:
    """The user's rules in order, then the presets, then the default ignore list."""

    def __init__(self, settings: Settings) -> None:
        self.all = rules = settings.rules_in_force
        self._matcher = Matcher([*rules, *(rule.awaited for rule in rules)])
        self.fields = self._matcher.fields
        self._key = attrgetter(*sorted(self.fields))
        # By those fields: the rules that match a thread, and those that wait for it to be busy.
        self._cache: dict[tuple[Any, ...], tuple[int, int]] = {}
        self._older_cache = dict(self._cache)
        self._cache_size = SPARE_NAMES
        self._awaiting = self._those(lambda rule: rule.awaited)
        self._on_battery = self._those(lambda rule: rule.on_battery is True)
        self._on_mains = self._those(lambda rule: rule.on_battery is False)
        self._conditional = self._awaiting | self._on_battery | self._on_mains
        self._busy_until_s: dict[int, float] = {}
        self.active = ~(self._awaiting | self._on_battery)
        self.conditional = False  # whether a thread of the last sample depends on a condition
        self.needs_battery = bool(self._on_battery | self._on_mains)
        self.acts = bool(self._awaiting or self._those(_is_urgent))

    def update(self, sample: Sample) -> None:
        """Work out which conditions hold in this interval."""
        self._cache_size = SPARE_NAMES + 2 * len(sample.threads)
        if not self._conditional:
            return
        in_view, loads = 0, defaultdict[int, float](float)
        cached, key = self._cache.get, self._key
        for thread in sample.threads:
            matching, awaiting = cached(key(thread)) or self._look_up(thread)
            in_view |= matching
            if awaiting:
                load = sample.demand(thread)
                for position in positions(awaiting):
                    loads[position] += load
        now_s = sample.time_s
        self._busy_until_s = {n: end for n, end in self._busy_until_s.items() if end > now_s}
        self._busy_until_s |= {n: now_s + LINGER_S for n in loads if loads[n] >= BUSY_LOAD}
        idle = self._awaiting & ~sum(1 << position for position in self._busy_until_s)
        self.active = ~(idle | (self._on_mains if sample.on_battery else self._on_battery))
        self.conditional = bool(in_view & self._conditional)

    def match(self, thread: ThreadSample) -> Rule | None:
        matching, _ = self._cache.get(self._key(thread)) or self._look_up(thread)
        if live := matching and matching & self.active:
            return self.all[(live & -live).bit_length() - 1]
        return None

    def matching(self, thread: ThreadSample) -> int:
        """Every rule whose patterns match, whatever its conditions."""
        return self._look_up(thread)[0]

    def singles_out(self, thread: ThreadSample) -> bool:
        """Whether a rule has something to do as soon as this thread runs."""
        rule = self.match(thread)
        return bool(self._look_up(thread)[1] or (rule and _is_urgent(rule)))

    def matches_only_argv0(self, thread: ThreadSample) -> bool:
        """Whether its rule matches only its first argument, which a process can forge."""
        if not (live := self.matching(thread) & self.active):
            return False
        by_kernel = thread._replace(
            file_name=thread.file_name if kernel_name(thread.file_name) == thread.program else "",
            path=thread.path if thread.path_verified else "",
        )
        return not self._matcher.matching(by_kernel) & live & -live

    def names_path(self, path: str) -> bool:
        """Whether any decision could depend on a program having this path."""
        return self._matcher.names_path(path)

    def shadow_of(self, position: int) -> Rule | None:
        """An earlier rule that takes every thread that this one could."""
        rule = self.all[position]
        for earlier in positions(self._matcher.covering(rule) & ((1 << position) - 1)):
            other = self.all[earlier]
            if other.on_battery in (None, rule.on_battery) and other.awaited in (
                None,
                rule.awaited,
            ):
                return other
        return None

    def lately_seen(self) -> Iterator[ThreadSample]:
        """Threads that it was asked about, with only the fields that rules read."""
        blank = ThreadSample(0, 0, "", "", 0, 0, 0)
        for key in self._older_cache | self._cache:
            yield blank._replace(**dict(zip(sorted(self.fields), key, strict=True)))

    def _look_up(self, thread: ThreadSample) -> tuple[int, int]:
        """A full cache becomes the older one, from which the names still in use come back."""
        if found := self._cache.get(key := self._key(thread)):
            return found
        if not (found := self._older_cache.get(key)):
            bits, count = self._matcher.matching(thread), len(self.all)
            awaiting = bits >> count
            # A rule never applies to the threads that its own `while_busy` names.
            found = bits & ((1 << count) - 1) & ~awaiting, awaiting
        if len(self._cache) >= self._cache_size:
            self._older_cache, self._cache = self._cache, {}
        self._cache[key] = found
        return found

    def _those(self, test: Callable[[Rule], object]) -> int:
        return sum(1 << position for position, rule in enumerate(self.all) if test(rule))


def _is_urgent(rule: Rule) -> bool:
    return rule.weight > 1 if rule.place == LEARN else rule.place != IGNORE
