"""Weighs the bids and finds each thread's next class. The kernel's count on each class stands."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from math import ceil, inf

from hmpd.policy.cmac.assignment import assign
from hmpd.policy.cmac.bid import Bid
from hmpd.policy.cmac.foresight import Foresight
from hmpd.policy.cmac.groups import plans
from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.objective import Throughput

PAYBACK = 30  # intervals within which a move must earn its cost
BARRED = 1e6  # a loss that no gain outweighs, yet finite, since a thread may be there already
LONGEST_PAUSE = 256
AT_ONCE = 0.5  # of the threads of one name on one class
MOST_GROUPS = 4  # that look for a new pace in one interval


class Auction:
    def __init__(self, load: Load, objective: Throughput, exploration: float) -> None:
        self._load, self._objective, self._exploration = load, objective, exploration
        self._foresight = Foresight(load)
        # Moves onto idle fast cores are spaced out: the kernel may know why it left them idle.
        self._pause = self._since_idle_move = 1

    def settle(
        self, bids: list[Bid], weights: Mapping[int, float], coupled: Container[int], cost: float
    ) -> list[int]:
        """Each bidder's next class. A group's bids are replaced by the plan that won."""
        self._objective.survey(bids)
        toll = max(self._objective.least_gain, cost / PAYBACK)
        groups = defaultdict(list)
        for index, bid in enumerate(bids):
            if self._objective.looks_ahead:
                bid.urgency = self._foresight.urgency(bid, weights[bid.track.thread.tid])
            if bid.track.thread.pid in coupled:
                groups[bid.track.thread.pid].append(index)
        ranks = [bid.track.rank for bid in bids]
        offers = [self._offer(bid, weights, toll) for bid in bids]
        self._add_idle_cores(ranks, offers)

        def adopt(members: Sequence[int], plan: Sequence[Bid]) -> None:
            for index, bid in zip(members, plan, strict=True):
                bids[index], offers[index] = bid, self._offer(bid, weights, toll)

        choices = [
            (members, list(plans([bids[i] for i in members]))) for members in groups.values()
        ]
        for members, options in choices:
            adopt(members, options[0])
        for members, options in choices[:MOST_GROUPS]:
            totals = []
            for plan in options:
                adopt(members, plan)
                totals.append(sum(map(list.__getitem__, offers, assign(ranks, offers).ranks)))
            adopt(members, options[totals.index(max(totals))])
        placed, margins = assign(ranks, offers)
        self._foresight.note_margins(margins)
        if placed != ranks and (followers := _followers(bids, placed, coupled)):
            for index in followers:
                offers[index] = [
                    0 if to == ranks[index] else -inf for to in range(len(margins) + 1)
                ]
            placed = assign(ranks, offers).ranks
        self._note_idle_move(placed[len(bids) :] != ranks[len(bids) :])
        return placed[: len(bids)]

    def _offer(self, bid: Bid, weights: Mapping[int, float], toll: float) -> list[float]:
        """What the assignment maximises: worth, with optimism for a move, less the move's cost."""
        track, optimism = bid.track, self._exploration
        weight = weights[track.thread.tid] * self._objective.claim(track) * bid.urgency
        worth, extra = self._objective.worth(bid), optimism * bid.hope - toll
        row = [
            weight * (worth[to] + optimism * doubt + extra) for to, doubt in enumerate(bid.doubts)
        ]
        row[track.rank] += weight * toll
        for rank in bid.barred:
            row[rank] -= BARRED * weight
        if bid.blind and not self._objective.may_guess:  # then only an idle core will do
            for rank, idle in enumerate(self._load.idle_cores):
                if rank > track.rank or (rank < track.rank and not idle):
                    row[rank] = -inf
        if (cpuset := track.thread.cpuset) is not None:
            for rank, core in enumerate(self._load.machine.classes):
                if rank != track.rank and not core.cpus & cpuset:
                    row[rank] = -inf
        return row

    def _add_idle_cores(self, ranks: list[int], offers: list[list[float]]) -> None:
        """An idle core takes part as an occupant that wants nothing."""
        any_way, idle_cores = self._objective.opposes_kernel, self._load.idle_cores
        if any(idle_cores) and (any_way or self._since_idle_move >= self._pause):
            for rank, idle in enumerate(idle_cores):
                row = [0 if any_way or to >= rank else -inf for to in range(len(idle_cores))]
                ranks += [rank] * idle
                offers += [row] * idle

    def _note_idle_move(self, made: bool) -> None:
        self._since_idle_move += 1
        if made:
            forgiven = self._since_idle_move > 4 * self._pause + 16
            self._pause = 2 if forgiven else min(3 * self._pause, LONGEST_PAUSE)
            self._since_idle_move = 0


def _followers(bids: Sequence[Bid], placed: Sequence[int], coupled: Container[int]) -> list[int]:
    """Those that must wait, so that only half of a program's threads leave a class at once.

    The first half shows what the move is worth, and whether they are better apart: threads that
    thrash one cache together would otherwise follow each other from class to class.
    """
    leaving = defaultdict(list)
    for index, bid in enumerate(bids):
        if placed[index] != bid.track.rank and bid.track.thread.pid not in coupled:
            leaving[bid.track.program, bid.track.rank].append(index)
    present = Counter((bid.track.program, bid.track.rank) for bid in bids)
    return [i for key, movers in leaving.items() for i in movers[ceil(present[key] * AT_ONCE) :]]
