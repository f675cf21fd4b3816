"""The joint action: the best exchange of seats that leaves each class as full as it was."""

from functools import cache
from itertools import permutations

import numpy as np

from hmpd.policy.cmac.threads import Floats, Ints

LONGEST_CYCLE = 4  # which makes the answer exact on up to four classes


def assign(ranks: Ints, values: Floats) -> Ints:
    """Each occupant's new class, given its class now and its value on each.

    This is a transport problem with few destinations, solved by cancelling cycles: while passing
    occupants along each step of a cycle of classes gains anything, do that.
    """
    placed, rows, classes = ranks.copy(), np.arange(len(ranks)), np.arange(values.shape[1])
    while len(rows):
        # By origin, target and occupant.
        gains = np.where(placed == classes[:, None, None], values.T - values[rows, placed], -np.inf)
        best = gains.max(axis=2).tolist()
        total, cycle = max((sum(best[a][b] for a, b in c), c) for c in _cycles(len(classes)))
        if not total > 1e-9:
            break
        steps = gains[tuple(zip(*cycle, strict=True))]
        keenest = np.argsort(-steps, axis=1, kind="stable")
        count = np.count_nonzero(np.take_along_axis(steps, keenest, 1).sum(axis=0) > 0)
        for movers, (_, target) in zip(keenest, cycle, strict=True):
            placed[movers[:count]] = target
    return placed


@cache
def _cycles(count: int) -> list[tuple[tuple[int, int], ...]]:
    return [
        tuple(zip(path, (*path[1:], path[0]), strict=True))
        for length in range(2, min(count, LONGEST_CYCLE) + 1)
        for path in permutations(range(count), length)
        if path[0] == min(path)
    ]
