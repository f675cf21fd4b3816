"""Yan's second learner: for each action, a network with one sigmoid hidden layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hmpd.policy.published.features import per_instruction
from hmpd.policy.published.learner import Learner, LearnerOptions
from hmpd.policy.published.sarsa import Floats, Share, State, Steps
from hmpd.ports import Arrays
from hmpd.schema import Between

LAYERS = ("hidden", "hidden_bias", "output", "output_bias")
OUTPUT_SPREAD = 0.2
TYPICAL_SPEEDUP = 0.75  # of one thread; values start at what that would earn for ever


@dataclass(frozen=True)
class NeuralOptions(LearnerOptions):
    alpha: Share = 0.01
    gamma: Share = 0.1
    epsilon: Share = 0.2
    decay: Steps = 3750
    spread: Annotated[float, Between(0, 100)] = 32.0  # hidden weights start within this of zero
    members: Annotated[int, Between(1, 128)] = 1  # of an ensemble


class Networks:
    """Every array is indexed by action, then by member of the ensemble. A state is the features."""

    def __init__(
        self, shape: tuple[int, int], inputs: int, spread: float, random: np.random.Generator
    ) -> None:
        units = inputs // 2
        self.hidden = random.uniform(-spread, spread, (*shape, units, inputs))
        self.hidden_bias = np.zeros((*shape, units))
        self.output = random.uniform(-OUTPUT_SPREAD, OUTPUT_SPREAD, (*shape, units))
        self.output_bias = np.zeros(shape)
        self.arrays: Arrays = {name: getattr(self, name) for name in LAYERS}

    def values(self, state: State) -> Floats:
        units = _sigmoid(self.hidden @ state + self.hidden_bias)
        values: Floats = (units * self.output).sum(axis=2) + self.output_bias
        return values

    def train(self, state: State, action: int, targets: Floats, alpha: float) -> None:
        """One step down the gradient of half the squared error."""
        output = self.output[action]
        units = _sigmoid(self.hidden[action] @ state + self.hidden_bias[action])
        step = alpha * (targets - (units * output).sum(axis=1) - self.output_bias[action])
        hidden_step = step[:, None] * output * units * (1 - units)
        self.hidden[action] += hidden_step[:, :, None] * state
        self.hidden_bias[action] += hidden_step
        output += step[:, None] * units
        self.output_bias[action] += step


class Neural(Learner[NeuralOptions]):
    options_type = NeuralOptions
    features = staticmethod(per_instruction)

    def approximator(self, actions: int, random: np.random.Generator) -> Networks:
        options = self.options
        self._networks = Networks((actions, options.members), self.inputs, options.spread, random)
        if options.reward == "speedup" and options.gamma < 1:
            self._networks.output_bias += TYPICAL_SPEEDUP * options.threads / (1 - options.gamma)
        return self._networks

    def encode(self, features: Floats) -> State:
        # Programs differ by hundredths, which takes large weights to see. Those would saturate
        # the units, so each starts out centred on the first state.
        if not self.agent.steps:
            self._networks.hidden_bias[...] = -self._networks.hidden @ features
        return features

    @staticmethod
    def combine(models: Sequence[Arrays]) -> tuple[Arrays, dict[str, object]]:
        layers = {name: np.concatenate([m[name] for m in models], axis=1) for name in LAYERS}
        return models[0] | layers, {"members": layers["output"].shape[1]}


def _sigmoid(x: Floats) -> Floats:
    result: Floats = 0.5 + 0.5 * np.tanh(0.5 * x)  # unlike exp, this cannot overflow
    return result
