"""Turns beliefs about speed into what each class is worth to each thread.

Demand, crowding, priority and the cost of a move enter only here, so the model does not depend on
the load under which it was learned.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp, inf, log, sqrt

from hmpd.config import Settings
from hmpd.model import Machine
from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.tables import Belief
from hmpd.policy.cmac.track import Track

LEAST_GAIN = 0.003  # of a thread's best speed, for which it is worth moving
PAYBACK = 30  # intervals within which a move must earn its cost
TURN = 4.0  # under fairness, the lead that cuts a thread's claim to 1/e
TURN_GAIN = 0.12  # under fairness, in place of LEAST_GAIN; it sets the length of a turn
LEAD_MEMORY = 0.995
MIXED_BONUS = 0.0
SETTLED = 0.04
GROWTH = 1.0


@dataclass(slots=True)
class Bid:
    """One thread's figures for each class."""

    track: Track
    speeds: list[float]  # as a share of the best that it could use
    usage: list[float]  # the share of a CPU that it would take
    doubts: list[float]  # how much better than believed a move could turn out


def make_bid(track: Track, beliefs: Sequence[Belief], load: Load, elapsed_s: float) -> Bid:
    full = [exp(belief.mean) for belief in beliefs]
    demand = track.demand(elapsed_s) * load.clock[track.rank]
    best = min(max(full), demand) or 1.0
    bid = Bid(track, [], [], [])
    for top, clock, share in zip(full, load.clock, load.share, strict=True):
        speed = min(top * clock * share, demand)
        bid.speeds.append(speed / best)
        bid.usage.append(speed / (top * clock))
    here = bid.speeds[track.rank]
    # A blend of two phases will not come again, and a satisfied thread has nothing to find.
    curious = 1 + GROWTH * log(track.stay.length) if track.stay and not track.stay.mixed else MIXED_BONUS
    for speed, belief in zip(bid.speeds, beliefs, strict=True):
        slower = min(speed, here)
        bid.doubts.append(curious * slower * max(0.0, sqrt(belief.variance) - SETTLED) if slower < 1 else 0.0)
    return bid


class Objective:
    """`throughput`: the sum of speeds, weighted by priority."""

    least_gain = LEAST_GAIN
    opposes_kernel = False  # whether it may want a slow core while a fast one is idle

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine, self.settings = machine, settings

    def worth(self, bids: Sequence[Bid]) -> list[list[float]]:
        return [bid.speeds for bid in bids]

    def claim(self, track: Track) -> float:
        return 1.0

    def offer(
        self, bid: Bid, worth: Sequence[float], priority: float, exploration: float, cost: float
    ) -> list[float]:
        """What the assignment maximises: worth, with optimism for a move, less the move's cost."""
        track, weight = bid.track, priority * self.claim(bid.track)
        toll = max(self.least_gain, cost / PAYBACK)
        row = [
            weight * (value + exploration * doubt - toll)
            for value, doubt in zip(worth, bid.doubts, strict=True)
        ]
        row[track.rank] = weight * worth[track.rank]
        if (cpuset := track.thread.cpuset) is not None:
            for rank, core in enumerate(self.machine.classes):
                if rank != track.rank and not core.cpus & cpuset:
                    row[rank] = -inf
        return row


class Fairness(Objective):
    """The claim of a thread that has fallen behind grows until it gets its turn."""

    least_gain = TURN_GAIN

    def worth(self, bids: Sequence[Bid]) -> list[list[float]]:
        speeds = [bid.speeds[bid.track.rank] for bid in bids]
        mean = sum(speeds) / len(speeds)
        for bid, speed in zip(bids, speeds, strict=True):
            lead = bid.track.lead * LEAD_MEMORY + speed - mean
            bid.track.lead = max(-1.5 * TURN, min(lead, 1.5 * TURN))
        return super().worth(bids)

    def claim(self, track: Track) -> float:
        return exp(-track.lead / TURN)


class Efficiency(Objective):
    """Work per joule. Charging for power at today's ratio raises that ratio (Dinkelbach, 1967)."""

    opposes_kernel = True

    def worth(self, bids: Sequence[Bid]) -> list[list[float]]:
        power = self.settings.power
        watts = [power.watts[core.name] for core in self.machine.classes]
        work = sum(bid.speeds[bid.track.rank] for bid in bids)
        drawn = sum(bid.usage[bid.track.rank] * watts[bid.track.rank] for bid in bids)
        price = work / (drawn + power.base_watts or 1)
        return [
            [s - price * u * w for s, u, w in zip(bid.speeds, bid.usage, watts, strict=True)]
            for bid in bids
        ]


OBJECTIVES: Mapping[str, type[Objective]] = {
    "throughput": Objective,
    "fairness": Fairness,
    "efficiency": Efficiency,
}
