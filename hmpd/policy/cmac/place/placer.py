"""One interval of placing: screen, bid, check, exchange classes, and keep only needed masks."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from hmpd.config import Settings
from hmpd.model import Attention, Machine
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.estimate import Estimates
from hmpd.policy.cmac.place.assignment import assign
from hmpd.policy.cmac.place.attention import Pacing
from hmpd.policy.cmac.place.bids import Bidder
from hmpd.policy.cmac.place.check import Check
from hmpd.policy.cmac.place.holding import Holding
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.place.objectives import OBJECTIVES
from hmpd.policy.cmac.place.reasons import Why
from hmpd.policy.cmac.place.screening import Screening
from hmpd.policy.cmac.place.teams import Teams
from hmpd.policy.cmac.threads import Bools, Floats, Ints, Threads
from hmpd.ports import Snapshot


class Placement(NamedTuple):
    ranks: Ints
    masked: list[int]  # rows
    reasons: dict[Why, Bools]  # the first that holds for a thread is its reason
    news: list[int]  # the rows of which the check has something to tell the user
    too_many: Ints  # the workers of what may be a team, if the fastest class has fewer cores
    attention: Attention


class Placer:
    def __init__(self, machine: Machine, settings: Settings, options: tuning.Options) -> None:
        interval_s = max(1, settings.daemon.interval)
        self._patience_s = (options.patience - 0.1) * interval_s  # real intervals vary a little
        self._machine, self._load = machine, Load(machine)
        self._screening, self._bidder = Screening(self._patience_s), Bidder(options.exploration)
        self._objective = OBJECTIVES[settings.learning.objective](machine, settings)
        self._check, self._teams = Check(len(machine.classes)), Teams(self._load)
        self._holding, self._pacing = Holding(interval_s), Pacing(self._patience_s)

    def place(self, threads: Threads, estimates: Estimates, snapshot: Snapshot) -> Placement:
        load, check, objective = self._load, self._check, self._objective
        load.update(threads, estimates, snapshot)
        reasons = self._screening.objections(load)
        reasons[Why.MASK_HARM] = harmed = threads.carry(check.mask_harm, 0) > 1
        reasons[Why.WATCHED] = ~load.movable | (not snapshot.acting or snapshot.sample.gap)
        in_play = ~reduce(np.logical_or, reasons.values())
        reasons[Why.NEW] = (threads.busy_s < self._patience_s) & ~(estimates.known | load.outranks)
        reasons[Why.WARMING] = estimates.warming
        bidding = in_play & ~(reasons[Why.NEW] | estimates.warming)

        contested = self._screening.contested(load, in_play) | objective.opposes_kernel
        bids = self._bidder.collect(load, bidding, contested)
        worth, factor = objective.worth(threads, bids, bidding)
        claim = load.weight * factor
        worth = claim[:, None] * worth
        went_back = check.update(load, worth, objective.checked)
        worth += check.credit

        toll = max(objective.least_gain, estimates.move_s / tuning.PAYBACK_S)
        tolls = np.where(self._reachable(threads, bidding), toll * claim[:, None], np.inf)
        bids.bonus[threads.here] = tolls[threads.here] = 0
        downward = objective.opposes_kernel or bool(estimates.clock[0] < tuning.THROTTLED)
        solve = partial(_solve, threads.rank, tolls, load.spare_seats(bidding, downward))
        ranks = self._teams.place(bids, claim, worth + claim[:, None] * bids.bonus, solve)

        # Only a thread that would lose by being displaced needs a mask.
        moves, together, up = ranks != threads.rank, self._teams.together, ranks < threads.rank
        rival = worth[:, 0] if objective.opposes_kernel else worth.min(axis=1)
        held = self._holding.needed(load, ranks, contested) | objective.opposes_kernel
        held &= bidding & ~moves & (check.mask_harm < 0.5)  # a release confirms or clears a harm
        held &= (worth[threads.here] > rival) | (together & (ranks == 0))
        # While a team moves, the kernel would take the cores of its sleeping members for spare.
        if (moves & together).any() and (together & ~threads.saturated).any():
            held = bidding & ~moves
        reasons |= {
            Why.UNDONE: went_back | (check.credit[threads.rows, ranks] > toll * claim),
            Why.TEAM: together,
            Why.HELD: held,
            Why.BLIND: ~(moves | estimates.measured),
            Why.STAYS: ~moves,
            Why.OUTRANKS: load.outranks & up,
            Why.EXPLORES: bids.bonus[threads.rows, ranks] > toll,
            Why.PROMOTED: up,
            Why.DEMOTED: moves,
        }
        reasons[Why.MASK_HARM] = check.mask_harm > 1
        news = went_back | (reasons[Why.MASK_HARM] & ~harmed)
        at_stake = downward or (in_play & (threads.rank > 0)).any()
        counted = in_play & at_stake & (contested | (threads.busy_s < tuning.COUNT_S))
        attention = self._pacing.update(load, bool(moves.any()), counted)
        masked, told = np.flatnonzero(moves | held).tolist(), np.flatnonzero(news).tolist()
        return Placement(ranks, masked, reasons, told, self._teams.too_many, attention)

    def _reachable(self, threads: Threads, bidding: Bools) -> Bools:
        classes, cpusets = self._machine.classes, threads.field["cpuset"]
        reachable = bidding[:, None].repeat(len(classes), axis=1)
        for row, cpuset in enumerate(cpusets if any(cpusets) else ()):
            reachable[row] &= [not cpuset or bool(core.cpus & cpuset) for core in classes]
        return reachable


def _solve(
    ranks: Ints, tolls: Floats, spare: tuple[Ints, Floats], offers: Floats
) -> tuple[Ints, float]:
    values = np.concatenate([offers - tolls, spare[1]])
    placed = assign(np.concatenate([ranks, spare[0]]), values)
    return placed[: len(ranks)], values[np.arange(len(placed)), placed].sum()
