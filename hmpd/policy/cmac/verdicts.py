"""Finds the processes whose threads cannot be placed one by one."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import log
from statistics import median
from typing import NamedTuple

from hmpd.model import Notice
from hmpd.policy.cmac.pace import SLOWED, paces
from hmpd.policy.cmac.track import BUSY, Track
from hmpd.text import printable

FIRST_TERM = 120  # intervals for which a verdict stands; each repeat stands four times as long
COUPLED = "its threads wait for each other, so they run at the pace of the slowest"


class Verdict(NamedTuple):
    why: str
    until: int
    term: int

    @property
    def coupled(self) -> bool:
        """If so, the process is placed as one. If not, it is left alone."""
        return self.why == COUPLED


class Verdicts:
    def __init__(self) -> None:
        self.standing: dict[int, Verdict] = {}  # by pid
        self._latest: dict[int, Verdict] = {}
        self._clock = 0

    def review(self, tracks: Collection[Track]) -> list[Notice]:
        """Judge the processes of which a thread changed its class or its mask."""
        self._clock += 1
        if self._latest:
            live = {track.thread.pid for track in tracks}
            self._latest = {pid: v for pid, v in self._latest.items() if pid in live}
            self.standing = {pid: v for pid, v in self._latest.items() if v.until > self._clock}
        changed = {
            t.thread.pid for t in tracks if t.rank != t.rank_before or t.masked != t.masked_before
        }
        processes = defaultdict(list)
        for track in tracks if changed else ():
            if track.thread.pid in changed and track.wanted > BUSY / 2:
                processes[track.thread.pid].append(track)
        notices = []
        for pid, threads in processes.items():
            if pid not in self.standing and (why := _coupled(threads) or _cramped(threads)):
                term = 4 * self._latest[pid].term if pid in self._latest else FIRST_TERM
                verdict = Verdict(why, self._clock + term, term)
                self.standing[pid] = self._latest[pid] = verdict
                who = f"{printable(threads[0].thread.program)} (pid {pid})"
                action = f"placing {who} as one" if verdict.coupled else f"letting go of {who}"
                notices.append(Notice(f"{action}: {why}", pid))
        return notices


def _coupled(threads: Sequence[Track]) -> str:
    """A thread spun while a peer was on a slower class, or those that stayed felt a peer's move."""
    if len(threads) < 2:
        return ""
    slowest_before, slowest = max(t.rank_before for t in threads), max(t.rank for t in threads)
    for track in threads:
        faster = min(track.rank, track.rank_before)
        if track.spun and faster < (slowest if faster == track.rank else slowest_before):
            return COUPLED
    unmoved = [t for t in threads if t.rank == t.rank_before < max(slowest, slowest_before)]
    if slowest != slowest_before:
        changes = [log(now / before) for before, now in filter(None, map(paces, unmoved))]
        if changes and abs(median(changes)) > SLOWED:
            return COUPLED
    return ""


def _cramped(threads: Sequence[Track]) -> str:
    """A mask alone has twice in a row cut the progress that a thread reports."""
    for track in threads:
        toggled = track.masked != track.masked_before and track.rank == track.rank_before
        if toggled and track.reports and (pair := paces(track)):
            free, pinned = pair if track.masked else reversed(pair)
            slower = log(free / pinned) > max(SLOWED, 3 * track.noise[0])
            track.strikes = track.strikes + 1 if slower else 0
            if track.strikes >= 2:
                track.strikes = 0
                return f"pinning cut its progress from {free:.4g} to {pinned:.4g} a second"
    return ""
