"""Who wants the CPUs, with what priority, and what each class has to offer them just now."""

import numpy as np

from hmpd.core.selection import NICE_STEP
from hmpd.model import Machine
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.estimate import Estimates
from hmpd.policy.cmac.threads import Bools, Floats, Ints, Threads
from hmpd.ports import Snapshot


class Load:
    def __init__(self, machine: Machine) -> None:
        self._cpus, self._ranks = np.array(sorted(machine.rank_of.items())).T
        later = {cpu for core in machine.siblings for cpu in sorted(core)[1:]}
        self._first = np.array([cpu not in later for cpu in self._cpus])  # of its core's CPUs
        self.classes = np.arange(len(machine.classes))
        self.cpus, self.cores = np.bincount(self._ranks), np.bincount(self._ranks, self._first)
        self._idle, self._clock = np.zeros(len(self._cpus), bool), np.ones(len(self.classes))
        self._busy = np.zeros(0, bool)

    def update(self, threads: Threads, estimates: Estimates, snapshot: Snapshot) -> None:
        self.threads, self.estimates = threads, estimates
        self.weight = np.array([snapshot.weights.get(tid, 0) for tid in threads.tids], float)
        self.movable: Bools = self.weight > 0
        if not self.movable.all():
            by_nice = NICE_STEP ** -np.array(threads.field["nice"], float)
            self.weight = np.where(self.movable, self.weight, by_nice)
        self._lowest = self.weight[threads.busy].min(initial=np.inf)
        self.outranks: Bools = self.weight > tuning.OUTRANKS * self._lowest
        self.masked = np.array([tid in snapshot.held for tid in threads.tids], bool)
        idle = threads.cpu_load[self._cpus] < tuning.IDLE
        self._free, self._idle = idle & self._idle, idle  # the kernel has had time to fill these
        self.any_idle = bool(idle.any())
        stayed = threads.carry(self._busy, False)
        same = (stayed == threads.busy).all() and stayed.sum() == self._busy.sum()
        self.steady = bool(same and abs(estimates.clock - self._clock).max() < 1 - tuning.THROTTLED)
        self._busy, self._clock = threads.busy, estimates.clock

    def supply(self) -> Floats:
        """By class, and by thread if they differ: the share of a core at its top clock on offer."""
        threads = self.threads
        if not (threads.sibling_load.any() or (threads.wanted > threads.running).any()):
            return self.estimates.clock
        on = threads.saturated[:, None] & (threads.rank[:, None] == self.classes)
        mean = on / np.maximum(on.sum(axis=0), 1)
        beside = (1 - np.exp(-self.estimates.sibling_cost * threads.sibling_load)) @ mean
        # A queue beside an idle CPU will not last, and a thread pushes lighter ones out of its way.
        queued = (threads.wanted - threads.running) @ mean * (not self.any_idle)
        weights = np.where(on, self.weight[:, None], self.weight.max(initial=1))
        lightest = weights.min(axis=0, initial=1e9)
        rivals = queued / np.maximum(1 - queued, 1e-3) * lightest / self.weight[:, None]
        supply: Floats = self.estimates.clock * (1 - beside) / (1 + rivals)
        return supply

    def spare_seats(self, bidding: Bools, downward: bool) -> tuple[Ints, Floats]:
        """Cores that can be had without an exchange, as occupants with a class and values.

        An idle one is free. One whose threads must stay is only for those that outrank them.
        """
        threads, heaviest = self.threads, self.weight.max(initial=0)
        size = len(threads.cpu_load)
        if not (self.any_idle or heaviest > tuning.OUTRANKS * min(self._lowest, 1)):
            return self._ranks[:0], np.zeros((0, len(self.classes)))
        used = np.bincount(threads.cpu, threads.running, size)[self._cpus]
        theirs = np.bincount(threads.cpu, threads.running * self.weight, size)[self._cpus]
        price = tuning.OUTRANKS * np.where(used > tuning.IDLE, theirs / used, 1) * ~self._free
        spare = (price < heaviest) & (threads.cpu_sibling_load[self._cpus] < tuning.IDLE)
        spare &= np.bincount(threads.cpu[bidding], minlength=size)[self._cpus] == 0
        spare &= self._first | ~self._idle
        ranks = self._ranks[spare, None]
        values = -price[spare, None] * (ranks != self.classes)
        values[(ranks > self.classes) & ~(downward & self._free[spare, None])] = -np.inf
        return ranks[:, 0], values
