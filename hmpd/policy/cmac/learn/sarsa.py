"""Sarsa: each change of class teaches how much faster that state runs over there.

The reward is the change in log speed. Rewards are shaped by the capacity ratio, so the next move
passes on only what its value differs from that by, and a trial that is undone biases little.
"""

import numpy as np

from hmpd.model import Machine
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.learn.features import PER_CYCLE, REPORTS
from hmpd.policy.cmac.learn.phases import Phases
from hmpd.policy.cmac.learn.prior import Trend, trend_inputs
from hmpd.policy.cmac.learn.tables import FINER, PHASE, Tables
from hmpd.policy.cmac.threads import Bools, Floats, Ints
from hmpd.ports import Arrays


class Sarsa:
    def __init__(self, machine: Machine, phases: Phases, discount: float, saved: Arrays) -> None:
        self._phases, self._discount, self._top_hz = phases, discount, saved["top_hz"]
        self._tables, self._trend = Tables(saved), Trend(saved["trend"], saved["trend_information"])
        self._log_capacity = np.log([core.capacity for core in machine.classes])

    def values(self, rows: Ints) -> tuple[Floats, Floats]:
        """By class: the log of work a second, against the last class's, and its variance."""
        ranks, actions = self._phases.rank[rows], np.arange(len(self._top_hz))
        inputs = trend_inputs(self._phases.mean[rows, ranks], self._phases.unit[rows])
        rows, ranks = rows[:, None], ranks[:, None]
        prior, clock = self._capacity_ratio(rows, ranks, actions)
        trend = self._trend.at(inputs[:, None], (ranks, actions))
        states = self._phases.states[rows, ranks]
        mean, variance, saved = self._tables.estimate(states, actions, prior, trend)
        moves = actions != ranks  # staying changes nothing, so it needs no entry
        return moves * (mean + clock), moves * (variance + saved**2 * self._tables.saved_variance)

    def teach(self, due: Bools) -> None:
        """Learn the moves between each thread's last class and its phase's others, both ways."""
        phases, tables = self._phases, self._tables
        others = (phases.count > 0) & (phases.rank[:, None] != np.arange(len(self._top_hz)))
        rows, left = np.nonzero(others & due[:, None])
        if not (half := len(rows)):
            return
        rows, here = np.concatenate([rows, rows]), phases.rank[rows]
        moves = ranks, actions = np.concatenate([left, here]), np.concatenate([here, left])
        states, old = phases.states[rows, ranks], phases.taught[rows, ranks, actions]
        inputs = trend_inputs(phases.mean[rows, ranks], phases.unit[rows])
        prior, trend = self._capacity_ratio(rows, *moves)[0], self._trend.at(inputs, moves)
        believed, spread, saved = tables.estimate(states, actions, prior, trend)

        first = old[:, 0, 0] == 0
        reward, variance = phases.reward(rows, ranks, actions, first)
        target = prior + (reward - prior).clip(-tuning.LARGEST_CLAIM, tuning.LARGEST_CLAIM)
        # After going to a class that it has left, its next action was to come here, where it stays.
        # That return shows the same move with no next action, so the term counts by half.
        onward = self._discount ** phases.count[rows[:half], left] * (believed - prior)[:half]
        target[half:] += onward / 2

        error, expected = (target - believed) ** 2, spread + variance
        checks = first & (saved > 0.5) & (phases.unit[rows] & REPORTS == 0)
        tables.judge_saved((error - expected)[checks])
        # A phase counts once in the trend, or a few busy programs would bend it.
        if (novel := first & (spread > FINER[PHASE - 1] / 2)).any():
            excess = (target - prior - trend)[novel]
            self._trend.fit(inputs[novel], (ranks[novel], actions[novel]), excess, variance[novel])
            trend = self._trend.at(inputs, moves)
        new = np.empty_like(old)
        new[:, 0], new[:, 1] = 1 / (variance[:, None] + FINER), target[:, None]
        new[:, 1, :PHASE] -= trend[:, None]
        surprise = first & (error > tuning.SURPRISE**2 * expected)
        tables.train(states, actions, new, old, loosen=surprise * error)
        phases.taught[rows, ranks, actions] = new

    def _capacity_ratio(self, rows: Ints, ranks: Ints, actions: Ints) -> tuple[Floats, Floats]:
        """Its log in each thread's unit; and what turns that unit into work a second."""
        clock = np.log(self._top_hz[actions] / self._top_hz[ranks])
        clock[~np.isfinite(clock) | (self._phases.unit[rows] & PER_CYCLE == 0)] = 0
        return self._log_capacity[actions] - self._log_capacity[ranks] - clock, clock
