"""What the user wants the most of: throughput, fairness or efficiency."""

from collections.abc import Mapping, Sequence
from math import exp

from hmpd.config import Settings
from hmpd.model import Machine
from hmpd.policy.cmac.bid import Bid
from hmpd.policy.cmac.track import Track

TURN = 4.0  # under fairness, the lead that cuts a thread's claim to 1/e
LEAD_MEMORY = 0.995


class Throughput:
    """The sum of speeds. The other objectives are changes to it."""

    least_gain = 0.003  # of a thread's best speed, for which it is worth moving
    opposes_kernel = False  # whether it may want a slow core while a fast one is idle
    may_guess = False  # whether it moves threads whose speed cannot be measured
    looks_ahead = True  # whether a thread's later phases count

    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.machine, self.settings = machine, settings

    def survey(self, bids: Sequence[Bid]) -> None:
        """Take in how every thread fared in the last interval."""

    def worth(self, bid: Bid) -> list[float]:
        """Of each class to this thread."""
        return bid.speeds

    def claim(self, track: Track) -> float:
        """A factor on the user's priority for this thread."""
        return 1.0


class Fairness(Throughput):
    """The claim of a thread that has fallen behind grows until it gets its turn."""

    least_gain = 0.12  # this sets the length of a turn
    may_guess = True
    looks_ahead = False

    def survey(self, bids: Sequence[Bid]) -> None:
        speeds = [bid.speeds[bid.track.rank] for bid in bids]
        mean = sum(speeds) / len(speeds)
        for bid, speed in zip(bids, speeds, strict=True):
            lead = bid.track.lead * LEAD_MEMORY + speed - mean
            bid.track.lead = max(-1.5 * TURN, min(lead, 1.5 * TURN))

    def claim(self, track: Track) -> float:
        return exp(-track.lead / TURN)


class Efficiency(Throughput):
    """Work per joule, by Dinkelbach's method: charging for power at today's ratio raises it."""

    opposes_kernel = True
    looks_ahead = False

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        # Hotplug can rename classes, so one may lack a figure; it then looks no better than any.
        watts = settings.power.watts
        self._watts = [watts.get(c.name, max(watts.values(), default=1.0)) for c in machine.classes]
        self._work_per_joule = 0.0

    def survey(self, bids: Sequence[Bid]) -> None:
        work = sum(bid.speeds[bid.track.rank] for bid in bids)
        drawn = sum(bid.usage(bid.track.rank) * self._watts[bid.track.rank] for bid in bids)
        self._work_per_joule = work / (drawn + self.settings.power.base_watts)

    def worth(self, bid: Bid) -> list[float]:
        return [
            speed - self._work_per_joule * bid.usage(rank) * self._watts[rank]
            for rank, speed in enumerate(bid.speeds)
        ]


OBJECTIVES: Mapping[str, type[Throughput]] = {
    "throughput": Throughput,
    "fairness": Fairness,
    "efficiency": Efficiency,
}
