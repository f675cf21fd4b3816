"""Fixed mappings of threads to classes, of which the best, average and worst are baselines."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from random import Random

from hmpd.model import Masks
from hmpd.ports import Policy, Snapshot
from hmpd_sim.world.simulator import Simulator
from hmpd_sim.world.workload import slow_speed

MAX_MAPPINGS = 70  # as many as eight threads have on four big and four little cores


class Static(Policy):
    """Holds each thread on one class. `ranks` goes by index in `Simulator.threads`."""

    def __init__(self, simulator: Simulator, ranks: Mapping[int, int]) -> None:
        super().__init__(simulator.machine, simulator.scenario.settings)
        self._homes = {simulator.threads[n]: self.machine.classes[r].cpus for n, r in ranks.items()}

    def decide(self, snapshot: Snapshot) -> Masks:
        return {thread.tid: cpus for thread, cpus in self._homes.items() if thread.tid}


def mappings(simulator: Simulator, seed: int) -> tuple[list[dict[int, int]], list[dict[int, int]]]:
    """Ways to deal out the places that the kernel has given the first threads.

    The first list has them all, or a fair sample if they are too many. Then the second has the
    two that go by speedup, as likely candidates for the best and the worst.
    """
    threads = {
        index: thread
        for index, thread in enumerate(simulator.threads)
        if thread.tid and thread.process.cpus is None and not thread.process.hidden
    }
    ranks = sorted(simulator.machine.rank_of[thread.cpu] for thread in threads.values())
    deals, extremes = list(islice(_deals(Counter(ranks)), MAX_MAPPINGS + 1)), []
    if len(deals) > MAX_MAPPINGS:
        chance = Random(f"static {seed}")
        deals = [chance.sample(ranks, len(ranks)) for _ in range(MAX_MAPPINGS)]
        by_gain = sorted(threads, key=lambda index: slow_speed(threads[index].stages))
        extremes = [dict(zip(by_gain, order, strict=True)) for order in (ranks, ranks[::-1])]
    return [dict(zip(threads, deal, strict=True)) for deal in deals], extremes


def _deals(places: Counter[int]) -> Iterator[list[int]]:
    """Every distinct order of these ranks, from the sorted one on."""
    deal = sorted(places.elements())
    while True:
        yield list(deal)
        turn = next((n for n in reversed(range(len(deal) - 1)) if deal[n] < deal[n + 1]), None)
        if turn is None:
            return
        other = next(n for n in reversed(range(len(deal))) if deal[n] > deal[turn])
        deal[turn], deal[other] = deal[other], deal[turn]
        deal[turn + 1 :] = reversed(deal[turn + 1 :])
