"""Bounds the share of the fastest class that one user can win by reporting progress."""

from collections import Counter
from collections.abc import Sequence

from hmpd.policy.cmac.track import Track

ALLOWANCE = 0.25  # of the fastest class, beyond the user's share of the threads
MEMORY = 40  # intervals
RECOVERY = 0.15  # how far below the bound a user must fall to be believed again


class Trust:
    def __init__(self) -> None:
        self._usage: dict[int, float] = {}
        self.over_bound: set[int] = set()  # uids whose reports count for nothing just now

    def update(self, tracks: Sequence[Track]) -> None:
        claimants = [track for track in tracks if track.claims and track.thread.uid != 0]
        threads = Counter(track.thread.uid for track in claimants)
        seats = Counter(track.thread.uid for track in claimants if track.rank == 0)
        # A user's record outlives the threads, or restarting them would wipe it.
        self._usage = {
            uid: used * (1 - 1 / MEMORY) for uid, used in self._usage.items() if used > 0.01
        }
        was_over, self.over_bound = self.over_bound, set()
        if not claimants or len({track.thread.uid for track in tracks}) < 2:
            return
        all_seats = sum(track.rank == 0 for track in tracks) or 1
        for uid, count in threads.items():
            self._usage[uid] = self._usage.get(uid, 0) + seats[uid] / all_seats / MEMORY
            bound = count / len(tracks) + ALLOWANCE
            if self._usage[uid] > bound - (RECOVERY if uid in was_over else 0):
                self.over_bound.add(uid)
