"""Yan's learning scheduler. `tiles` and `neural` give it features and an approximator."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from hmpd import schema
from hmpd.config import Settings
from hmpd.model import Counts, Insight, Machine, ThreadSample
from hmpd.policy.published.big_core import BigCorePolicy, Favoured, SeatCount, Step
from hmpd.policy.published.features import counts_of
from hmpd.policy.published.sarsa import Agent, Approximator, Floats, SarsaOptions, State
from hmpd.policy.published.seats import Turn
from hmpd.ports import Arrays

STAY, SWITCH = 0, 1
PROFILE_RATE = 0.1  # of the running mean that stands in for a profile
MAX_SPEEDUP = 2.0  # of one thread over that mean, so that one wild report cannot wreck a model


@dataclass(frozen=True)
class LearnerOptions(SarsaOptions):
    threads: SeatCount = 4
    actions: Literal["mapping", "stay-switch"] = "mapping"
    reward: Literal["speedup", "time"] = "speedup"


Options = TypeVar("Options", bound=LearnerOptions)


class Learner(BigCorePolicy, Generic[Options]):
    """A `mapping` action names the thread that gets a big core. `switch` passes it to the next."""

    options_type: type[Options]
    profile: Callable[[ThreadSample], float] | None = None
    """The seconds that a thread would have needed on its best core to get as far as it has.
    Without a profile, its speed is set against the running mean of its speed on the big core."""

    def __init__(self, machine: Machine, settings: Settings) -> None:
        options = schema.read(self.options_type, settings.learning.options, "learning.options")
        super().__init__(machine, settings, options.threads)
        self.options: Options = options
        self.inputs = len(self.features({})) * options.threads
        actions = options.threads if options.actions == "mapping" else 2
        random = np.random.default_rng(settings.learning.seed)
        self.agent = Agent(self.approximator(actions, random), options, random)
        self._speed_on_big: dict[int, float] = {}  # by tid
        self._reached: dict[int, float] = {}  # by seat, the profile's answer a step ago

    @staticmethod
    @abstractmethod
    def features(counts: Counts) -> list[float]: ...

    @abstractmethod
    def approximator(self, actions: int, random: np.random.Generator) -> Approximator:
        """One that knows nothing yet."""

    @staticmethod
    @abstractmethod
    def combine(models: Sequence[Arrays]) -> tuple[Arrays, dict[str, object]]:
        """One model that gives these an equal say, and the options that it needs."""

    @abstractmethod
    def encode(self, features: Floats) -> State:
        """The features of all the cores, as the approximator takes them."""

    def choose(self, step: Step) -> Favoured:
        seats = list(self.seats.threads)
        reward = self._weighted_speedup(step) if self.options.reward == "speedup" else -1.0
        if self.options.actions == "mapping":
            named = self.agent.step(reward, self._state(), seats)
        elif self.agent.step(reward, self._state(), (STAY, SWITCH)) == SWITCH:
            newest = self.favoured[-1]
            named = min(seats, key=lambda s: (s in self.favoured, (s - newest) % self.seats.count))
        else:
            return self.favoured
        return self.favoured if named in self.favoured else (*self.favoured[1:], named)

    def interrupt(self, turn: Turn) -> None:
        if turn is Turn.FINISHED and self.options.reward == "time":
            self.agent.finish(-1.0)
        self.agent.forget()
        seated = {thread.tid for thread in self.seats.threads.values()}
        self._speed_on_big = {t: speed for t, speed in self._speed_on_big.items() if t in seated}

    def explain(self, tid: int) -> Insight | None:
        insight = super().explain(tid)
        return Insight(f"{insight.why}, to explore") if insight and self.agent.explored else insight

    def model(self) -> Arrays:
        return self.agent.model()

    def restore(self, model: Arrays) -> None:
        self.agent.restore(model)

    def _state(self) -> State:
        """The features of each core, the big ones first."""
        threads = self.seats.threads
        order = sorted(threads, key=lambda seat: seat not in self.favoured)
        known = [value for seat in order for value in self.features(counts_of(threads[seat]))]
        features = np.zeros(self.inputs)
        features[: len(known)] = known
        return self.encode(np.fmin(np.fmax(features, 0), 1))

    def _weighted_speedup(self, step: Step) -> float:
        threads = self.seats.threads
        if self.profile is None:
            return sum(self._estimated_speedup(seat, step) for seat in threads)
        before, self._reached = self._reached, {s: self.profile(t) for s, t in threads.items()}
        return sum(now - before.get(s, now) for s, now in self._reached.items()) / step.elapsed_s

    def _estimated_speedup(self, seat: int, step: Step) -> float:
        tid, speed = self.seats.threads[seat].tid, step.work[seat] / step.elapsed_s
        if seat in self.favoured and not step.stalled:
            mean = self._speed_on_big.get(tid, speed)
            self._speed_on_big[tid] = mean + PROFILE_RATE * (speed - mean)
        if best := self._speed_on_big.get(tid):
            return min(speed / best, MAX_SPEEDUP)
        return self.machine.classes[-1].capacity / self.machine.classes[0].capacity
