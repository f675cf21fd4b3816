"""What a move does to any thread, whatever its program. These effects are taken out of lessons."""

from collections import deque
from math import exp
from statistics import median

from hmpd.policy.cmac.features import Features
from hmpd.policy.cmac.stay import Stay

NOTICEABLE = 0.1  # a smaller loss cannot be told from noise, so the configured one stands


class MoveCost:
    """The time that a thread loses when it changes class, in intervals."""

    def __init__(self, configured: float) -> None:
        self._configured = configured
        self._losses = deque([configured] * 2, maxlen=15)
        self._stalls = 0
        self.partial = configured  # of the first interval in which it works again
        self.stall = 0.0  # whole intervals before that, which only a very short interval shows

    def note_stall(self, intervals: int) -> None:
        self._stalls += 1
        self.stall += (intervals - self.stall) / min(self._stalls, 8)

    def note_recovery(self, first: float, second: float) -> None:
        """From the first two log speeds after a move, of which the first was corrected."""
        self._losses.append(1 - (1 - self.partial) * exp(min(first - second, 1)))
        typical = median(self._losses)
        self.partial = min(typical, 0.9) if typical > NOTICEABLE else self._configured


class MissShift:
    """How the classes' caches and branch predictors shift the log miss ratios."""

    def __init__(self, classes: int) -> None:
        self._shift = [[0.0] * 3 for _ in range(classes)]
        self._moves = 0

    def unexplained(self, origin: Stay, rank: int, features: Features) -> dict[int, float]:
        """By feature, the change in a miss ratio beyond what the change of class explains."""
        start, end = self._shift[origin.rank], self._shift[rank]
        return {
            index: after - before - end[index] + start[index]
            for index, (before, after) in enumerate(zip(origin.features, features, strict=True))
            if index and before is not None and after is not None
        }

    def note_move(self, origin: Stay, stay: Stay) -> None:
        self._moves += 1
        for index, error in self.unexplained(origin, stay.rank, stay.features).items():
            step = max(-0.5, min(error, 0.5)) / 2 / min(self._moves + 1, 30)
            self._shift[origin.rank][index] -= step
            self._shift[stay.rank][index] += step
