"""Yan's first learner: linear in the tiles of many random pairs of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from hmpd.policy.published.features import rates
from hmpd.policy.published.learner import Learner, LearnerOptions
from hmpd.policy.published.sarsa import Floats, Share, State, Steps
from hmpd.ports import Arrays
from hmpd.schema import Between

SETS_PER_CORE = 100
TILINGS = 3
SIDE = 3  # tiles along each of a tiling's two features


@dataclass(frozen=True)
class TilesOptions(LearnerOptions):
    reward: Literal["speedup", "time"] = "time"
    alpha: Share = 0.004
    gamma: Share = 0.99
    epsilon: Share = 0.1
    decay: Steps = 625
    initial: Annotated[float, Between(-1e6, 1e6)] = -400.0  # every action's value at the start


class Tilings:
    """A state is the index of the one active tile in each tiling."""

    def __init__(self, pairs: State, actions: int, initial: float) -> None:
        tilings = len(pairs) * TILINGS
        self.pairs = pairs
        self.weights = np.full((actions, tilings * SIDE**2), initial / tilings)
        self.arrays: Arrays = {"pairs": pairs, "weights": self.weights}
        self._offsets = np.arange(TILINGS) / TILINGS
        self._first_tiles = SIDE**2 * np.arange(tilings)

    def active(self, features: Floats) -> State:
        # The range is narrowed by the largest offset, so that 0..1 fits in every tiling.
        scaled = np.add.outer(features * (SIDE - self._offsets[-1]), self._offsets)
        cells = np.minimum(scaled.astype(np.intp), SIDE - 1)
        tiles = (SIDE * cells).take(self.pairs[:, 0], 0) + cells.take(self.pairs[:, 1], 0)
        active: State = self._first_tiles + tiles.ravel()
        return active

    def values(self, state: State) -> Floats:
        values: Floats = self.weights.take(state, axis=1).sum(axis=1, keepdims=True)
        return values

    def train(self, state: State, action: int, targets: Floats, alpha: float) -> None:
        weights = self.weights[action]
        active = weights[state]
        weights[state] = active + alpha * (targets[0] - active.sum()) / len(state)


class Tiles(Learner[TilesOptions]):
    options_type = TilesOptions
    step_counter = "cycles"
    features = staticmethod(rates)

    def approximator(self, actions: int, random: np.random.Generator) -> Tilings:
        sets = SETS_PER_CORE * self.options.threads
        first = random.integers(self.inputs, size=sets)
        second = (first + random.integers(1, self.inputs, size=sets)) % self.inputs
        pairs = np.stack([first, second], axis=1, dtype=np.int32)
        self._tilings = Tilings(pairs, actions, self.options.initial)
        return self._tilings

    def encode(self, features: Floats) -> State:
        return self._tilings.active(features)

    @staticmethod
    def combine(models: Sequence[Arrays]) -> tuple[Arrays, dict[str, object]]:
        """They must have started from one seed, so that their tiles are the same."""
        weights = np.mean([model["weights"] for model in models], axis=0)
        return models[0] | {"weights": weights}, {}

    def restore(self, model: Arrays) -> None:
        if not 0 <= model["pairs"].min() <= model["pairs"].max() < self.inputs:
            raise ValueError("its tiles are on features that do not exist")
        super().restore(model)

    def table_use(self) -> Mapping[str, float]:
        untouched = self.options.initial / (len(self._tilings.pairs) * TILINGS)
        return {"tiles": float((self._tilings.weights != untouched).mean())}
