"""The joint action: the best exchange of seats that leaves each class as full as it was."""

from collections.abc import Sequence
from functools import cache
from heapq import heapify, heappop, heappush
from itertools import permutations
from typing import NamedTuple

LONGEST_CYCLE = 4  # which makes the answer exact on up to four classes


class Assignment(NamedTuple):
    ranks: list[int]
    margins: list[float]  # what a seat on each class is worth over the next; not finite if unknown


def assign(ranks: Sequence[int], values: Sequence[Sequence[float]]) -> Assignment:
    """Each occupant's new class, given its class now and its value on each.

    This is a transport problem with few destinations, solved by cancelling cycles: while passing
    one occupant along each step of a cycle of classes gains anything, do that.
    """
    placed = list(ranks)
    count = len(values[0]) if values else 0
    # For each step between two classes, who could take it, the least loss first.
    queues: list[list[list[tuple[float, int]]]] = [[[] for _ in range(count)] for _ in range(count)]
    for who, (rank, row) in enumerate(zip(ranks, values, strict=True)):
        for other, queue in enumerate(queues[rank]):
            if other != rank:
                queue.append((row[rank] - row[other], who))
    for queue in (queue for row_of_queues in queues for queue in row_of_queues):
        heapify(queue)

    def loss(origin: int, target: int) -> float:
        queue = queues[origin][target]
        while queue and placed[queue[0][1]] != origin:
            heappop(queue)
        return queue[0][0] if queue else float("inf")

    while count > 1:
        total, cycle = min((sum(loss(*step) for step in c), c) for c in _cycles(count))
        if not total < -1e-9:
            break
        for who, target in [(queues[origin][target][0][1], target) for origin, target in cycle]:
            placed[who] = target
            for other, queue in enumerate(queues[target]):
                if other != target:
                    heappush(queue, (values[who][target] - values[who][other], who))
    margins = [(loss(rank, rank + 1) - loss(rank + 1, rank)) / 2 for rank in range(count - 1)]
    return Assignment(placed, margins)


@cache
def _cycles(count: int) -> list[tuple[tuple[int, int], ...]]:
    return [
        tuple(zip(path, (*path[1:], path[0]), strict=True))
        for length in range(2, min(count, LONGEST_CYCLE) + 1)
        for path in permutations(range(count), length)
        if path[0] == min(path)
    ]
