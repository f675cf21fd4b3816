"""One Sarsa (or Q-learning) agent, over whichever approximator a policy gives it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hmpd.ports import Arrays
from hmpd.schema import Between

Floats: TypeAlias = NDArray[np.float64]
State: TypeAlias = NDArray[Any]
Share: TypeAlias = Annotated[float, Between(0, 1)]
Steps: TypeAlias = Annotated[int, Between(0, 10**12)]

MAX_VALUE = 1e12  # no sum of rewards gets here


@dataclass(frozen=True)
class SarsaOptions:
    method: Literal["sarsa", "q-learning"] = "sarsa"
    alpha: Share = 0.10
    gamma: Share = 0.95
    epsilon: Share = 0.05
    decay: Steps = 0  # the steps in which epsilon halves; 0 keeps it constant


class Approximator(Protocol):
    """Q as a sum of parts, each of which is trained by itself."""

    arrays: Arrays

    def values(self, state: State) -> Floats:
        """One row for each action, and one column for each part."""

    def train(self, state: State, action: int, targets: Floats, alpha: float) -> None:
        """Move each part's value of this action toward its target."""


class Agent:
    def __init__(self, q: Approximator, options: SarsaOptions, random: np.random.Generator) -> None:
        self.q, self.options, self._random = q, options, random
        self.steps = 0
        self.explored = False  # whether the last action was drawn at random
        self._pending: tuple[State, int] | None = None

    @property
    def epsilon(self) -> float:
        halvings = self.steps / self.options.decay if self.options.decay else 0.0
        return float(self.options.epsilon * 0.5**halvings)

    def step(self, reward: float, state: State, actions: Sequence[int]) -> int:
        """Take the reward for the last action, and choose the next among `actions`."""
        values = self.q.values(state)
        totals = values.sum(axis=1).tolist()
        best = max(totals[action] for action in actions)
        greedy = self._any_of([action for action in actions if totals[action] == best])
        self.explored = self._random.random() < self.epsilon
        action = self._any_of(actions) if self.explored else greedy
        if not abs(best) < MAX_VALUE:
            raise ArithmeticError("the values have diverged; lower learning.options.alpha")
        follows = action if self.options.method == "sarsa" else greedy
        self._learn(reward + self.options.gamma * values[follows])
        self._pending = state, action
        return action

    def finish(self, reward: float) -> None:
        """The episode has ended, so nothing follows the last reward."""
        self._learn(np.array([reward]))
        self.forget()

    def forget(self) -> None:
        """The episode was cut off, and the last action will get no reward."""
        self._pending = None

    def model(self) -> Arrays:
        arrays = {name: array.copy() for name, array in self.q.arrays.items()}
        return arrays | {"steps": np.array([self.steps], np.int64)}

    def restore(self, model: Arrays) -> None:
        if model["steps"][0] < 0 or not all((abs(a) < MAX_VALUE).all() for a in model.values()):
            raise ValueError("it holds values that training cannot have produced")
        self.steps = int(model["steps"][0])
        for name, array in self.q.arrays.items():
            array[...] = model[name]

    def _learn(self, targets: Floats) -> None:
        if self._pending and self.options.alpha:
            self.q.train(*self._pending, targets, self.options.alpha)
            self.steps += 1

    def _any_of(self, actions: Sequence[int]) -> int:
        return actions[int(self._random.integers(len(actions))) if len(actions) > 1 else 0]
