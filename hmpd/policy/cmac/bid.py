"""Turns beliefs about a thread's speed into what each class would do for it under today's load.

Demand and crowding enter only here, so the model does not depend on the load that taught it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.track import Outlook, Track

SETTLED = 0.04  # a deviation of log speed that is not worth another move to reduce
GROWTH = 1.0


@dataclass(slots=True)
class Bid:
    """One thread's figures, by class."""

    track: Track
    speeds: list[float]  # as a share of the best that it could use
    doubts: list[float]  # how much better than believed a move there could turn out
    supplies: list[float]  # the speed that it could have, in any unit, if it never slept
    believed: Sequence[float]  # its speeds on an empty machine, unless it is ever satisfied
    urgency: float = 1.0
    hope: float = 0.0  # a doubt that holds wherever it goes
    barred: Sequence[int] = ()

    @property
    def headroom(self) -> list[float]:
        """How many times its present work it could do."""
        track = self.track
        present = self.supplies[track.rank] * min(track.wanted, 1.0)
        return [supply / present for supply in self.supplies]

    def usage(self, rank: int) -> float:
        """The share of its seat on this class that it would use."""
        return min(
            1.0,
            self.track.wanted
            * self.speeds[rank]
            / self.speeds[self.track.rank]
            * self.supplies[self.track.rank]
            / self.supplies[rank],
        )


def make_bid(track: Track, outlook: Outlook, load: Load) -> Bid:
    supplies = [speed * part for speed, part in zip(outlook.speeds, load.supply, strict=True)]
    demand = track.demand() * load.clock[track.rank] * outlook.speeds[track.rank]
    speeds = [min(supply / demand, 1.0) for supply in supplies] if demand < 1 else supplies
    here, doubts = speeds[track.rank], [0.0] * len(speeds)
    # A blend of two phases will not come again. The longer a phase has lasted, the longer an answer
    # will be of use.
    if max(outlook.deviations) > SETTLED and (stay := track.stay) and not stay.mixed:
        optimism = 1 + GROWTH * log(stay.length)
        for rank, deviation in enumerate(outlook.deviations):
            # A thread that would be satisfied on both classes has nothing to find.
            if deviation > SETTLED and (slower := min(speeds[rank], here)) < 1:
                doubts[rank] = optimism * slower * (deviation - SETTLED)
    return Bid(track, speeds, doubts, supplies, outlook.speeds if demand >= 1 else ())
