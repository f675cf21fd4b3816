"""The trend: a line, through all phases measured on this chip, from IPC and miss ratios to the
value of a move. Tiles generalise only to their neighbours, so it gives the tables a better start
than the capacity ratio alone."""

import numpy as np

from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.learn.features import PER_CYCLE
from hmpd.policy.cmac.threads import Floats, Ints


class Trend:
    def __init__(self, terms: Floats, information: Floats) -> None:
        self._terms, self._information = terms, information  # by class and action

    def at(self, inputs: Floats, moves: tuple[Ints, Ints]) -> Floats:
        height: Floats = np.einsum("...i,...i", self._terms[moves], inputs)
        return height

    def fit(self, inputs: Floats, moves: tuple[Ints, Ints], error: Floats, noise: Floats) -> None:
        """Recursive least squares, in the information form. `noise` is each error's variance."""
        weighted = inputs / (noise + tuning.TREND_SCATTER**2)[:, None]
        pull = np.zeros_like(self._terms)
        np.add.at(pull, moves, weighted * error[:, None])
        np.add.at(self._information, moves, weighted[:, :, None] * inputs[:, None])
        information = self._information + np.diag(np.power(tuning.TREND_SPREAD, -2))
        self._terms += np.linalg.solve(information, pull[..., None])[..., 0]
        self._terms.clip(-tuning.LARGEST_WEIGHT, tuning.LARGEST_WEIGHT, out=self._terms)


def trend_inputs(features: Floats, unit: Ints) -> Floats:
    """All 0 unless the speed is IPC, since other units differ from program to program."""
    inputs = np.ones((len(unit), 1 + len(tuning.TYPICAL)))
    inputs[:, 1:] = np.where(np.isnan(features), 0, features - tuning.TYPICAL)
    inputs[unit != PER_CYCLE] = 0
    return inputs
