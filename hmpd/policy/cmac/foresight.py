"""A phase is a fixed amount of work, so hurrying through a poor one brings the good ones sooner.

Give each class the price at which its seats change hands. A thread's surplus in a phase is its
speed less that price, on the class where that is most. Over its life it earns a mean surplus, which
is what each second spent in this phase keeps it from. So a unit of this phase's work is worth

    urgency = the least, over classes, of (price + mean surplus) / speed

That is exactly 1 for a steady thread, more in a phase that is poorer than usual, less in a better.
"""

from collections.abc import Sequence
from math import isfinite
from operator import sub

from hmpd.policy.cmac.bid import Bid
from hmpd.policy.cmac.load import Load

MEMORY = 150  # intervals of a thread's past that stand for its future
FAITH = 0.75  # that they do, and that its phases end by work and not by the clock
PRICE_MEMORY = 10


class Foresight:
    def __init__(self, load: Load) -> None:
        self._load = load
        self._prices = [0.0] * len(load.machine.classes)  # the slowest class is free
        self._auctions = 0

    def note_margins(self, margins: Sequence[float]) -> None:
        """From what a seat on each class fetched over one on the next."""
        self._auctions += 1
        price = 0.0
        for rank in reversed(range(len(margins))):
            price += margins[rank] if isfinite(margins[rank]) else 0.0
            self._prices[rank] += (price - self._prices[rank]) / min(self._auctions, PRICE_MEMORY)

    def urgency(self, bid: Bid, weight: float) -> float:
        """Call once an interval. It keeps the thread's mean surplus, as a lead on its present."""
        track, believed = bid.track, bid.outlook.speeds if bid.insatiable else ()
        earlier, track.believed = track.believed, believed
        if track.phase_age >= track.busy_for or not (earlier and believed):
            return 1.0
        past = min(track.busy_for, MEMORY)
        prices = [price / weight for price in self._prices]
        surplus = max(map(sub, bid.speeds, prices))
        if earlier is not believed:
            # Both at today's prices and supply, so that a change of load is not taken for a phase.
            speeds = [speed * part for speed, part in zip(earlier, self._load.supply, strict=True)]
            in_other_phases = (1 - 1 / past) ** (track.phase_age - 1)
            track.better_times += (max(map(sub, speeds, prices)) - surplus) * in_other_phases
        track.better_times *= 1 - 1 / past
        usual = surplus + FAITH * track.better_times
        urgency = min((price + usual) / s for price, s in zip(prices, bid.speeds, strict=True))
        return max(0.5, min(urgency, 2.0))
