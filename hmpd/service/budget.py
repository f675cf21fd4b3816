"""Holds work to an average share of a CPU, while allowing it to come in bursts."""


class CpuDebt:
    """CPU time that has been spent, and is paid off at `rate` seconds a second."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self._owed_s = self._as_of_s = 0.0

    def at(self, now_s: float) -> float:
        return max(0.0, self._owed_s - self.rate * (now_s - self._as_of_s))

    def add(self, cost_s: float, now_s: float, most_s: float = float("inf")) -> None:
        self._owed_s, self._as_of_s = min(self.at(now_s) + cost_s, most_s), now_s

    def falls_to(self, level_s: float) -> float:
        """The time from which no more than this is owed."""
        return self._as_of_s + max(0.0, self._owed_s - level_s) / self.rate
