"""Threads that wait for each other bid as one: for a pace, which every member must sustain."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from hmpd.policy.cmac.bid import Bid
from hmpd.policy.cmac.track import SATURATED, Track

SLACK = 0.93  # a member this near to a pace counts as sustaining it


def spinners(members: Sequence[Track]) -> list[Track]:
    """Those that never sleep though a peer on a slower class lags behind. They only look busy."""
    saturated = [track for track in members if track.wanted > SATURATED]
    slowest = max((track.rank for track in saturated), default=0)
    return [track for track in saturated if track.rank < slowest]


def plans(bids: Sequence[Bid]) -> Iterator[list[Bid]]:
    """The members' bids for today's pace, then for the pace of the whole group on each class."""
    idlers = {track.thread.tid for track in spinners([bid.track for bid in bids])}
    straggler = max(bids, key=lambda bid: (bid.track.wanted > SATURATED, bid.track.rank))
    # By member and class, the pace that it could sustain, with today's as 1.
    limits = [(straggler if bid.track.thread.tid in idlers else bid).headroom for bid in bids]
    paces = [min(column) for column in zip(*limits, strict=True)]
    best = min(map(max, limits))
    today = min(row[bid.track.rank] for bid, row in zip(bids, limits, strict=True))
    doubts = [doubt * (rank != straggler.track.rank) for rank, doubt in enumerate(straggler.doubts)]
    for pace, doubt in (today, 0.0), *zip(paces, doubts, strict=True):
        yield [
            replace(
                bid,
                speeds=[pace / best] * len(row),
                doubts=[0.0] * len(row),
                blind=False,
                urgency=1.0,
                hope=doubt,
                barred=[rank for rank, limit in enumerate(row) if limit < SLACK * pace],
            )
            for bid, row in zip(bids, limits, strict=True)
        ]
