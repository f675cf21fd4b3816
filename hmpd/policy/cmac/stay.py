"""A stay: the intervals that a thread spends on one class in one phase, averaged."""

from dataclasses import dataclass
from math import sqrt

from hmpd.policy.cmac.features import Features, Unit
from hmpd.policy.cmac.tables import Cells

PHASE_CHANGE = 3.5  # deviations from the stay's mean that end it
MIXED = 0.2**2  # variance of a speed that may be a blend of two phases
FLOOR = 0.008**2  # variance that no averaging removes
LONGEST_MEAN = 32


@dataclass(slots=True)
class Stay:
    rank: int
    unit: Unit
    features: Features
    sibling_load: float
    mixed: bool = False  # its only interval may straddle a change of phase
    length: int = 1
    state: Cells = ()

    @property
    def speed(self) -> float:
        return self.features[0] or 0.0

    def variance(self, noise: float) -> float:
        """Of `speed`, given the deviation of a single reading."""
        averaged = noise**2 / min(self.length, LONGEST_MEAN)
        return averaged + FLOOR + (MIXED if self.mixed else 0)

    def admits(self, features: Features, noise: list[float]) -> bool:
        """Whether a reading is of the same phase. Also learns how noisy this thread is."""
        widening, same = sqrt(1 + 1 / self.length), True
        for index, (mean, value) in enumerate(zip(self.features, features, strict=True)):
            if mean is not None and value is not None:
                deviation, limit = abs(value - mean) / widening, PHASE_CHANGE * noise[index]
                if deviation > limit:
                    same, deviation = False, limit
                # 1.25 turns a mean absolute deviation into a standard one.
                noise[index] = max(0.01, noise[index] + (1.25 * deviation - noise[index]) / 16)
        return same

    def add(self, features: Features) -> None:
        self.length += 1
        self.mixed = False
        step = 1 / min(self.length, LONGEST_MEAN)
        self.features = [
            value if mean is None else mean if value is None else mean + (value - mean) * step
            for mean, value in zip(self.features, features, strict=True)
        ]
