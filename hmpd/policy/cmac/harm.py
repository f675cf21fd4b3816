"""Finds processes that placement hurts, so that they can be put back and left alone."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import log
from statistics import median
from typing import NamedTuple

from hmpd.model import Notice, Sample, ThreadSample
from hmpd.policy.cmac.costs import MissShift
from hmpd.policy.cmac.load import BUSY
from hmpd.policy.cmac.track import Track
from hmpd.text import printable

SLOWED = 0.2  # a change in log pace that is not noise
SPINNING = 0.7  # a fall in every log miss ratio that no cache or predictor explains
FIRST_BAN = 120  # intervals; each later one for the same process is four times as long
BARRIER = "its threads wait for each other, so they are only as fast as the slowest"


class Ban(NamedTuple):
    why: str
    until: int
    length: int
    put_back: bool  # where the kernel had them


class HarmWatch:
    def __init__(self, miss_shift: MissShift) -> None:
        self._miss_shift = miss_shift
        self._bans: dict[int, Ban] = {}  # by pid
        self._clock = 0
        self._elapsed_ns = self._elapsed_before_ns = 1.0

    def ban_on(self, pid: int) -> Ban | None:
        ban = self._bans.get(pid)
        return ban if ban and ban.until > self._clock else None

    def review(self, tracks: Collection[Track], sample: Sample) -> list[Notice]:
        """Judge the processes whose masks changed in the last interval."""
        self._clock += 1
        self._elapsed_before_ns, self._elapsed_ns = self._elapsed_ns, sample.elapsed_s * 1e9
        if self._bans:
            live = {track.thread.pid for track in tracks}
            self._bans = {pid: ban for pid, ban in self._bans.items() if pid in live}
        changed = {t.thread.pid for t in tracks if t.masked != t.masked_before or _sent(t)}
        processes = defaultdict(list)
        for track in tracks if changed and not sample.gap else ():
            if track.thread.pid in changed and track.wanted > BUSY / 2:
                processes[track.thread.pid].append(track)
        notices = []
        for pid, threads in processes.items():
            if self.ban_on(pid):
                continue
            coupled = len(threads) > 1 and (self._dragged(threads) or self._spun(threads))
            if why := BARRIER if coupled else next(filter(None, map(self._cramped, threads)), ""):
                length = 4 * self._bans[pid].length if pid in self._bans else FIRST_BAN
                self._bans[pid] = Ban(why, self._clock + length, length, coupled)
                program = printable(threads[0].thread.program)
                notices.append(Notice(f"leaving {program} (pid {pid}) to the kernel: {why}", pid))
        return notices

    def _dragged(self, threads: Sequence[Track]) -> bool:
        """Whether sending one thread to a slower class changed the pace of those that stayed."""
        lowest = max((t.rank for t in threads if _sent(t) and t.rank > t.rank_before), default=0)
        paces = [self._paces(t) for t in threads if t.rank_before == t.rank < lowest]
        changes = [log(now / before) for before, now in filter(None, paces)]
        return bool(changes) and abs(median(changes)) > SLOWED

    def _spun(self, threads: Sequence[Track]) -> bool:
        """Whether a moved thread was spinning on the faster side, which adds only instructions."""
        for track in filter(_sent, threads):
            origin, faster = (
                track.earlier.get(track.rank_before),
                min(track.rank, track.rank_before),
            )
            peers = (t for t in threads if t is not track)
            if origin and track.stay and any(max(t.rank, t.rank_before) > faster for t in peers):
                changes = self._miss_shift.unexplained(origin, track.rank, track.stay.features)
                sign = 1 if track.rank > faster else -1
                if changes and all(sign * change > SPINNING for change in changes.values()):
                    return True
        return False

    def _cramped(self, track: Track) -> str:
        """Why, if a mask alone has twice cut the progress that a thread reports."""
        toggled = track.masked != track.masked_before and track.rank == track.rank_before
        if not (toggled and track.reports and (paces := self._paces(track))):
            return ""
        free, pinned = paces if track.masked else reversed(paces)
        slower = log(free / pinned) > max(SLOWED, 3 * track.noise[0])
        track.strikes = track.strikes + 1 if slower else 0
        if track.strikes < 2:
            return ""
        track.strikes = 0
        return f"pinning cut its progress from {free:.4g} to {pinned:.4g} a second"

    def _paces(self, track: Track) -> tuple[float, float] | None:
        """Its useful work for each second not spent queued, an interval ago and now."""
        before = _useful_work(track.before, self._elapsed_before_ns)
        now = _useful_work(track.thread, self._elapsed_ns)
        name = next((name for name in now if name in before), None)
        return (before[name], now[name]) if name and track.before is not track.thread else None


def _sent(track: Track) -> bool:
    return track.masked and track.rank != track.rank_before


def _useful_work(thread: ThreadSample, elapsed_ns: float) -> dict[str, float]:
    """The measures that a thread has, the best first. Spinning adds instructions, but no misses."""
    amounts = {"progress": thread.progress or 0.0}
    for name in ("branch_misses", "llc_misses", "instructions"):
        amounts[name] = sum(counts.get(name, 0) for counts in thread.counters.values())
    unqueued_s = max(elapsed_ns - thread.wait_ns, thread.run_ns, 1) / 1e9
    return {name: amount / unqueued_s for name, amount in amounts.items() if amount > 0}
