"""A mean with its confidence interval, without SciPy, which the daemon cannot afford."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(values: Sequence[float], confidence: float = 0.95) -> Estimate:
    """Student's interval for the mean. One value gives an unbounded interval."""
    count = len(values)
    mean = math.fsum(values) / count
    if count < 2:
        return Estimate(mean, -math.inf, math.inf)
    variance = math.fsum((value - mean) ** 2 for value in values) / (count - 1)
    margin = t_critical(count - 1, confidence) * math.sqrt(variance / count)
    return Estimate(mean, mean - margin, mean + margin)


def change(pairs: Iterable[tuple[float, float]], confidence: float = 0.95) -> Estimate:
    """By what fraction the first of each pair exceeds the second. A pair is measured close
    together in time, so that its ratio cancels a machine's slow drift."""
    logs = estimate([math.log(value / baseline) for value, baseline in pairs], confidence)
    return Estimate(*(math.expm1(min(bound, 100)) for bound in logs))


def t_critical(freedom: int, confidence: float = 0.95) -> float:
    """The t for which P(|T| < t) is `confidence`, by bisection on the angle atan(t / sqrt(n))."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < confidence else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < t) as a finite series (Abramowitz and Stegun, 26.7.3 and 26.7.4)."""
    odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, cosine if odd else 1.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return (angle + series) * 2 / math.pi if odd else series
