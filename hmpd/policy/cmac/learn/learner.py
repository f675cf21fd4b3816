"""One interval of learning: read, correct, tell phases apart, train, and estimate."""

import numpy as np

from hmpd.model import Machine, Sample
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.estimate import Estimates
from hmpd.policy.cmac.learn.clocks import Clocks
from hmpd.policy.cmac.learn.coupling import Coupling
from hmpd.policy.cmac.learn.features import PER_CYCLE, REPORTS, Counters
from hmpd.policy.cmac.learn.known_programs import KnownPrograms
from hmpd.policy.cmac.learn.move_cost import MoveCost
from hmpd.policy.cmac.learn.phases import Phases
from hmpd.policy.cmac.learn.sarsa import Sarsa
from hmpd.policy.cmac.threads import Bools, Floats, Ints, Threads
from hmpd.ports import Arrays


class Learner:
    def __init__(self, machine: Machine, options: tuning.Options, saved: Arrays) -> None:
        self._patience, self._saved = options.patience, saved
        self._counters, self._clocks = Counters(machine), Clocks(machine, saved["top_hz"])
        self._move_cost = MoveCost(options.move_cost, saved["move_losses"])
        self._coupling, self._phases = Coupling(), Phases(len(machine.classes))
        self._sarsa = Sarsa(machine, self._phases, options.discount, saved)
        self.programs, self._known = KnownPrograms(saved), np.zeros(0, bool)
        capacities = np.array([core.capacity for core in machine.classes])
        self._by_capacity = capacities / capacities.max()
        self._beliefs = np.zeros((0, 2, len(capacities)))  # by thread: speeds, and their deviations

    def update(self, threads: Threads, sample: Sample) -> Estimates:
        phases, sibling_cost = self._phases, self._saved["sibling_cost"].item()
        self._saved["clock"] += max(1, round(threads.seconds))
        self._follow(threads)
        unit, features, rates, hz = self._counters.read(threads)
        if sample.gap:  # nothing is learned across a suspend
            features[:] = rates[:] = hz[:] = np.nan
            phases.end(threads.rows >= 0)
        self._clocks.update(threads, hz, sample.clock_limits or {})
        speed = features[:, 0]  # becomes that of a warm core at its top clock, with no sibling
        speed -= np.log(self._clocks.clock)[threads.rank] * (unit & PER_CYCLE == 0)
        speed += sibling_cost * threads.sibling_load
        lost = self._move_cost.update(threads, speed, (unit == PER_CYCLE) & (phases.stay > 0))
        speed -= np.log1p(-lost)
        coupling, spinning = self._coupling.update(threads, rates)
        features[spinning | (warming := lost > tuning.WARM_UP)] = np.nan
        seen = np.isfinite(speed)
        self._believe(threads, seen, taught=self._train(threads, features, unit))
        unqueued = 1 - threads.wanted + threads.running
        return Estimates(
            speed=self._beliefs[:, 0].copy(),
            stddev=self._beliefs[:, 1].copy(),
            phase_s=phases.age_s * (seen & ~phases.blended[threads.here]),
            rate=np.where(seen, np.exp(rates[:, 0]) * unqueued / (1 - lost), np.nan),
            noise=phases.noise[:, 0] + tuning.LEAST_NOISE,
            measured=phases.stay > 0,
            reported=phases.unit & REPORTS > 0,
            known=self._known,
            warming=warming,
            coupling=coupling,
            clock=self._clocks.clock,
            sibling_cost=sibling_cost,
            move_s=self._move_cost.seconds,
        )

    def _follow(self, threads: Threads) -> None:
        """Until it is measured, a thread is taken to be as its program last was."""
        self._phases.follow(threads)
        self._beliefs, known = threads.carry(self._beliefs, 0), threads.carry(self._known, False)
        for row in threads.new:
            last = self.programs.get(name := threads.names[row])
            self._beliefs[row, 0] = self._by_capacity if last is None else last[0]
            known[row] = name in self.programs
        self._known = known | (threads.busy_s >= self._patience)
        for row in (self._known != known).nonzero()[0].tolist():
            self.programs.note(threads.names[row])

    def _train(self, threads: Threads, features: Floats, unit: Ints) -> Bools:
        """Add the readings to their phases. Returns the threads whose moves taught something."""
        phases = self._phases
        blended = changed = phases.compare(threads, features, unit)
        if changed.any():
            last = threads.rows, phases.rank
            blended = changed & ~phases.blended[last]  # of two changes in a row, the first was it
            # A class's only reading is not confirmed, so the phase may have changed with the move.
            phases.blended[last] |= (doubtful := changed & (phases.count[last] == 1))
            self._sarsa.teach(doubtful)
            phases.end(changed)
        phases.add(threads, features, unit, blended)
        due: Bools = phases.count.sum(axis=1) > phases.count[threads.here]
        due &= (phases.stay[:, None] == tuning.REVISIONS).any(axis=1) & np.isfinite(features[:, 0])
        if due.any():
            self._sarsa.teach(due)
        return due

    def _believe(self, threads: Threads, seen: Bools, taught: Bools) -> None:
        """Read the tables again, if they or any thread's state have changed."""
        if taught.any() or (seen & (self._phases.stay == 1)).any():
            (rows,) = self._phases.stay.nonzero()
            logs, variance = self._sarsa.values(rows)
            self._beliefs[rows, 0] = np.exp(logs - logs.max(axis=1, keepdims=True))
            self._beliefs[rows, 1] = np.sqrt(variance)
            for row in taught.nonzero()[0].tolist():
                self.programs.note(threads.names[row], self._beliefs[row].copy())
