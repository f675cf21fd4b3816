"""What the user wants the most of: throughput, fairness or efficiency."""

import numpy as np

from hmpd.config import Settings
from hmpd.model import Machine
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.bids import Bids
from hmpd.policy.cmac.threads import Bools, Floats, Threads


class Throughput:
    """The sum of speeds. The other objectives are changes to it."""

    least_gain = tuning.LEAST_GAIN
    opposes_kernel = False  # whether it may want a slow core while a fast one is idle
    checked = True  # whether less work means that an exchange did not pay

    def __init__(self, machine: Machine, settings: Settings) -> None:
        # Hotplug can rename classes, so one may lack a figure; it then looks no better than any.
        watts = settings.power.watts
        most = max(watts.values(), default=1.0)
        self._watts = np.array([watts.get(name, most) for name in machine.named])
        self._base_watts, self._lead_s = settings.power.base_watts, np.zeros(0)

    def worth(self, threads: Threads, bids: Bids, bidding: Bools) -> tuple[Floats, Floats | float]:
        """Of each class to each thread, and a factor on each thread's priority."""
        return bids.speed, 1.0


class Fairness(Throughput):
    """The claim of a thread that has fallen behind grows until it gets its turn."""

    least_gain, checked = tuning.FAIR_GAIN, False

    def worth(self, threads: Threads, bids: Bids, bidding: Bools) -> tuple[Floats, Floats]:
        speed, turn_s = bids.speed[threads.here], tuning.FAIR_TURN_S
        ahead = bidding * (speed - speed @ bidding / max(bidding.sum(), 1))
        lead_s = threads.carry(self._lead_s, 0) * np.exp(-threads.seconds / tuning.FAIR_MEMORY_S)
        self._lead_s = (lead_s + ahead * threads.seconds).clip(-1.5 * turn_s, 1.5 * turn_s)
        return bids.speed, np.exp(-self._lead_s / turn_s)


class Efficiency(Throughput):
    """Work per joule, by Dinkelbach's method: charging for power at today's ratio raises it."""

    opposes_kernel, checked = True, False

    def worth(self, threads: Threads, bids: Bids, bidding: Bools) -> tuple[Floats, float]:
        watts = bids.usage * self._watts
        drawn = watts[threads.here] @ bidding + self._base_watts
        return bids.speed - watts * (bids.speed[threads.here] @ bidding / (drawn or 1)), 1.0


OBJECTIVES = {"throughput": Throughput, "fairness": Fairness, "efficiency": Efficiency}
