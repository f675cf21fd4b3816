"""A stay: the intervals that a thread spends on one class in one phase, averaged."""

from dataclasses import dataclass
from math import sqrt

from hmpd.policy.cmac.features import Features, Unit
from hmpd.policy.cmac.tables import State

PHASE_CHANGE = 3.5  # deviations from the stay's mean that end it
MIXED = 0.2**2  # variance of a speed that may be a blend of two phases
FLOOR = 0.008**2  # variance that no averaging removes
LEAST_NOISE = 0.004
LONGEST_MEAN = 32  # intervals; past that, the mean comes to forget the oldest

# A reading strays further from a short mean than from the truth.
_NARROWING = [sqrt(n / (n + 1)) for n in range(LONGEST_MEAN + 1)]


@dataclass(slots=True)
class Stay:
    rank: int
    unit: Unit
    features: Features
    sibling_load: float
    mixed: bool = False  # its only interval may straddle a change of phase
    length: int = 1
    state: State = ()

    @property
    def speed(self) -> float:
        return self.features[0] or 0.0

    def variance(self, noise: float) -> float:
        """Of `speed`, given the deviation of a single reading."""
        averaged = noise**2 / min(self.length, LONGEST_MEAN)
        return averaged + FLOOR + (MIXED if self.mixed else 0)

    def extend(self, features: Features, noise: list[float]) -> bool:
        """Add a reading, unless it is of another phase. Also learns how noisy the thread is."""
        weight = min(self.length, LONGEST_MEAN)
        narrowing, step = _NARROWING[weight], 1 / (weight + 1)
        means, same = self.features.copy(), True
        for index, value in enumerate(features):
            if value is None:
                continue
            if (mean := means[index]) is None:
                means[index] = value
                continue
            means[index] = mean + (value - mean) * step
            usual, deviation = noise[index], abs(value - mean) * narrowing
            if deviation > (most := PHASE_CHANGE * (usual + LEAST_NOISE)):
                same, deviation = False, most
            # 1.25 turns a mean absolute deviation into a standard one.
            noise[index] = usual + (1.25 * deviation - usual) / 16
        if same:
            self.features, self.mixed = means, False
            self.length += 1
        return same
