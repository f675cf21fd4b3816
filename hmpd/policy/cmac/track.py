"""What is remembered about each live thread."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from hmpd.model import Machine, ThreadSample
from hmpd.policy.cmac.features import program_key
from hmpd.policy.cmac.stay import Stay
from hmpd.policy.cmac.tables import Lesson
from hmpd.ports import Snapshot

SATURATED = 0.93  # share of an interval that a thread must want the CPU for, to want all of it
BUSY = 0.25  # and to count as load
FIRST_NOISE = 0.04
REPORT_MEMORY = 10  # intervals for which a thread that has reported is judged by reports alone
NEED_MEMORY = 120  # intervals for which a thread that no longer sleeps is held to its old need


class Outlook(NamedTuple):
    """What is believed of a thread on each class, with every class at its top clock."""

    speeds: list[float]  # against the best
    deviations: list[float]  # of the log of each
    expires: int = 0  # by the tables' clock


@dataclass(slots=True)
class Track:
    thread: ThreadSample
    before: ThreadSample  # an interval earlier
    program: int
    twin: int  # tells it from the other live threads of the same name
    rank: int  # the class that it is on
    rank_before: int
    elapsed_s: float = 1.0
    elapsed_before_s: float = 1.0
    masked: bool = False  # by hmpd, during the last interval
    masked_before: bool = False
    wanted: float = 0.0  # the share of the last interval for which it wanted a CPU
    running: float = 0.0  # and for which it had one
    busy_for: int = 0
    unreported_for: int = REPORT_MEMORY
    need: float = 0.0  # the work a second after which it sleeps, if it was seen to
    need_age: int = NEED_MEMORY
    stay: Stay | None = None
    stalled: int = 0  # intervals lost since it changed class
    workless: bool = False  # no work could be counted in its last busy interval
    earlier: dict[int, Stay] = field(default_factory=dict)  # this phase's stays on other classes
    noise: list[float] = field(default_factory=lambda: [FIRST_NOISE] * 3)
    lessons: list[Lesson] = field(default_factory=list)  # from its arrival in this stay
    outlook: Outlook | None = None  # until it needs to be read from the tables again
    has_peers: bool = False  # other threads of its process are tracked
    spun: bool = False  # its last move looked like starting or ceasing to spin
    phase_age: int = 0  # busy intervals since its phase last changed
    believed: Sequence[float] = ()  # its speeds when it last bid
    better_times: float = 0.0  # its mean surplus, less that of its present phase
    lead: float = 0.0  # intervals of full speed by which it is ahead of the others
    strikes: int = 0  # times in a row that it ran slower with a mask than without

    @property
    def reports(self) -> bool:
        return self.unreported_for < REPORT_MEMORY

    @property
    def measured(self) -> bool:
        return self.stay is not None and self.stay.rank == self.rank

    @property
    def claims(self) -> bool:
        """Whether what is believed of it rests on its own word."""
        return self.stay is not None and self.stay.unit.reports

    def work(self) -> float:
        """In the last interval, in its own unit; 0 if unknown."""
        if self.reports:
            return self.thread.progress or 0
        return sum(counts.get("instructions", 0) for counts in self.thread.counters.values())

    def demand(self) -> float:
        """The share of a CPU like its own that would satisfy it."""
        if self.need_age == 0:
            return self.running
        if self.need_age < NEED_MEMORY and self.need and (work := self.work()):
            return self.running * self.need * self.elapsed_s / work
        return float("inf")


class Roster:
    """Keeps a track for each thread in view that has been busy on one of the machine's classes."""

    def __init__(self, machine: Machine) -> None:
        self._rank_of = machine.rank_of
        self.tracks: dict[int, Track] = {}
        self._twins: dict[int, set[int]] = defaultdict(set)

    def update(self, snapshot: Snapshot) -> None:
        elapsed_s, old, newcomers = snapshot.sample.elapsed_s, self.tracks, []
        self.tracks = {}
        for thread in snapshot.sample.threads:
            if (rank := self._rank_of.get(thread.cpu)) is None:
                continue
            if (track := old.get(thread.tid)) and _same(track.thread, thread):
                self.tracks[thread.tid] = old.pop(thread.tid)
                _advance(track, thread, rank, thread.tid in snapshot.held, elapsed_s)
            elif thread.run_ns + thread.wait_ns > BUSY * elapsed_s * 1e9:
                newcomers.append((thread, rank))
        for track in old.values():
            self._twins[track.program].discard(track.twin)
            if not self._twins[track.program]:
                del self._twins[track.program]
        for thread, rank in newcomers:
            taken = self._twins[program := program_key(thread.uid, thread.program, thread.name)]
            twin = next(number for number in count() if number not in taken)
            taken.add(twin)
            track = self.tracks[thread.tid] = Track(thread, thread, program, twin, rank, rank)
            _advance(track, thread, rank, thread.tid in snapshot.held, elapsed_s)
        if old or newcomers:
            sizes = Counter(track.thread.pid for track in self.tracks.values())
            for track in self.tracks.values():
                track.has_peers = sizes[track.thread.pid] > 1


def _same(old: ThreadSample, new: ThreadSample) -> bool:
    """False after a reused id or an exec."""
    return (
        old.start_ns == new.start_ns
        and old.name == new.name
        and old.program == new.program
        and old.uid == new.uid
    )


def _advance(track: Track, thread: ThreadSample, rank: int, masked: bool, elapsed_s: float) -> None:
    slept_before = track.wanted < SATURATED
    track.before, track.thread = track.thread, thread
    track.rank_before, track.rank = track.rank, rank
    track.masked_before, track.masked = track.masked, masked
    track.elapsed_before_s, track.elapsed_s = track.elapsed_s, elapsed_s
    track.spun = False
    track.running = thread.run_ns / elapsed_s / 1e9
    track.wanted = track.running + thread.wait_ns / elapsed_s / 1e9
    if track.wanted > BUSY:
        track.busy_for += 1
        track.phase_age += 1
    track.unreported_for = 0 if thread.progress is not None else track.unreported_for + 1
    track.need_age += 1
    if BUSY < track.wanted < SATURATED:
        # One such interval is only a thread that woke or dozed off part of the way through.
        if slept_before or track.need_age < NEED_MEMORY:
            track.need, track.need_age = track.work() / elapsed_s, 0
    elif track.need_age < NEED_MEMORY and track.work() / elapsed_s > 1.1 * track.need:
        track.need_age = NEED_MEMORY
