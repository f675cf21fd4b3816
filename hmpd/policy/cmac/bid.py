"""Turns beliefs about a thread's speed into what each class would do for it under today's load.

Demand and crowding enter only here, so the model does not depend on the load that taught it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from math import log
from operator import mul

from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.track import NEED_MEMORY, Outlook, Track

OPTIMISM = 0.7  # deviations, for each factor of e in the age of a phase
SETTLED = 0.025  # a deviation of log speed that is not worth another move to reduce


@dataclass(slots=True)
class Bid:
    """One thread's figures, by class."""

    track: Track
    outlook: Outlook
    supply: Sequence[float]  # the load's, when the bid was made
    rates: list[float]  # the speed that it could have if it never slept
    speeds: list[float]  # as a share of the best that it could use
    doubts: list[float]  # how much better than believed a move there could turn out
    insatiable: bool  # no class would give it all that it wants
    blind: bool  # its speed here cannot be measured
    urgency: float = 1.0
    hope: float = 0.0  # a doubt that holds wherever it goes
    barred: Sequence[int] = ()

    @property
    def headroom(self) -> list[float]:
        """How many times its present work it could do."""
        present = self.rates[self.track.rank] * min(self.track.wanted, 1.0)
        return [rate / present for rate in self.rates]

    def usage(self, rank: int) -> float:
        """The share of its seat on this class that it would use."""
        work = self.speeds[rank] / self.speeds[self.track.rank]
        return min(1.0, work / self.headroom[rank])


class Bids:
    """Keeps each thread's bid until its outlook, its demand or the load changes."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._standing: dict[int, Bid] = {}

    def collect(self, tracks: Iterable[Track], outlook_of: Callable[[Track], Outlook]) -> list[Bid]:
        earlier, supply, self._standing = self._standing, self._load.supply, {}
        for track in tracks:
            outlook, bid = outlook_of(track), earlier.get(track.thread.tid)
            if (
                bid is None
                or bid.track is not track
                or bid.outlook is not outlook
                or bid.supply is not supply
                or track.need_age <= NEED_MEMORY
            ):
                bid = make_bid(track, outlook, self._load)
            self._standing[track.thread.tid] = bid
        return list(self._standing.values())


def make_bid(track: Track, outlook: Outlook, load: Load) -> Bid:
    rates = list(map(mul, outlook.speeds, load.supply))
    demand = track.demand() * load.clock[track.rank] * outlook.speeds[track.rank]
    speeds = [min(rate / demand, 1.0) for rate in rates] if 0 < demand < 1 else rates
    here, doubts = speeds[track.rank], [0.0] * len(speeds)
    # A blend of two phases will not come again, so it is not explored.
    if max(outlook.deviations) > SETTLED and (stay := track.stay) and not stay.mixed:
        # The longer a phase has lasted, the longer an answer will pay.
        optimism = OPTIMISM * log(2 * stay.length)
        for rank, deviation in enumerate(outlook.deviations):
            # A thread that would be satisfied on both classes has nothing to find.
            if deviation > SETTLED and (slower := min(speeds[rank], here)) < 1:
                doubts[rank] = optimism * slower * (deviation - SETTLED)
    return Bid(track, outlook, load.supply, rates, speeds, doubts, demand >= 1, not track.measured)
