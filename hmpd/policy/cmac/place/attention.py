"""The longer nothing has needed moving, the less often hmpd samples, and the less it counts."""

from itertools import compress
from math import exp

from hmpd.model import Attention
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.threads import Bools


class Pacing:
    def __init__(self, patience_s: float) -> None:
        self._patience_s, self._calm_s = patience_s, 0.0
        self._changes = 0.0  # how often, lately, a settled placement had to be changed

    def update(self, load: Load, moving: bool, counted: Bools) -> Attention:
        threads = load.threads
        self._changes *= exp(-threads.seconds / tuning.CHANGES_S)
        self._changes += moving and load.steady and self._calm_s > tuning.CHECK_S
        self._calm_s = 0 if moving else self._calm_s + threads.seconds
        pace = max(1, tuning.STRETCH * self._calm_s / (1 + self._changes))
        if moving or (counted & (threads.busy_s < self._patience_s)).any():
            pace = tuning.HURRY if moving else 1
        return Attention(pace, frozenset(compress(threads.tids, counted.tolist())))
