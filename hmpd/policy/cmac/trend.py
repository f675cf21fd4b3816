"""How, on this chip, the value of a move goes with IPC and miss ratios.

Tiles generalise only to their neighbours. This line through all the phases that have been measured
gives the tables a better start than the capacity ratio, for a phase that resembles none of them.
"""

from math import log

import numpy as np

from hmpd.policy.cmac.features import UNITS
from hmpd.policy.cmac.stay import Stay
from hmpd.ports import Arrays

TYPICAL = (0.0, log(2e-3), log(2e-3))  # features, at which the line's height is its first term
SPREAD = (0.15, 0.2, 0.1, 0.03)  # of its height and its slopes, before any measurement
SCATTER = 0.15**2  # variance of a phase around the line
LARGEST_TERM = 2.0
IPC = UNITS[False, True]


class Trend:
    def __init__(self, classes: int) -> None:
        # By class and action.
        self._terms = np.zeros((classes, classes, len(SPREAD))).tolist()
        self._covariances = np.tile(np.diag(SPREAD) ** 2, (classes, classes, 1, 1))

    def at(self, stay: Stay, rank: int) -> float:
        """What to add to the capacity ratio."""
        if stay.unit is not IPC:
            return 0.0
        terms: list[float] = self._terms[stay.rank][rank]
        height = terms[0]
        for index, value in enumerate(stay.features):
            if value is not None:
                height += terms[index + 1] * (value - TYPICAL[index])
        return height

    def note(self, stay: Stay, rank: int, excess: float, variance: float) -> None:
        """Recursive least squares, on a reward less the capacity ratio."""
        if stay.unit is not IPC:
            return
        inputs, covariance = np.array(_inputs(stay)), self._covariances[stay.rank, rank]
        leverage = (covariance * inputs).sum(axis=1)
        gain = leverage / ((leverage * inputs).sum() + variance + SCATTER)
        covariance -= np.outer(gain, leverage)
        terms = self._terms[stay.rank][rank] + gain * (excess - self.at(stay, rank))
        self._terms[stay.rank][rank] = terms.clip(-LARGEST_TERM, LARGEST_TERM).tolist()

    def save(self) -> Arrays:
        return {"trend": np.array(self._terms)}

    def restore(self, model: Arrays) -> None:
        if not abs(model["trend"]).max() <= LARGEST_TERM:
            raise ValueError(f"its trend is not all within {LARGEST_TERM:g} of zero")
        self._terms = model["trend"].tolist()


def _inputs(stay: Stay) -> list[float]:
    pairs = zip(stay.features, TYPICAL, strict=True)
    return [1.0, *[0.0 if value is None else value - typical for value, typical in pairs]]
