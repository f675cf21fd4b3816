"""A sample as arrays, a row to a thread. Both halves read it."""

from collections.abc import Container, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from hmpd.core.names import Identity, identity
from hmpd.model import Machine, Sample, ThreadSample
from hmpd.policy.cmac import tuning

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

# A change in any of these, as after an exec, makes a new thread.
_IDENTIFYING = ("tid", "pid", "start_ns", "uid", "program", "name", "file_name")


class Threads:
    """Rows come and go, so whoever keeps an array by thread passes it through `carry`."""

    def __init__(self, machine: Machine, second: float) -> None:
        self._machine, self._second = machine, second
        self._keys: list[Sequence[Any]] = []
        self.tids: Sequence[int] = ()
        self.names: list[Identity] = []
        self.rank, self.busy_s = np.zeros(0, np.int64), np.zeros(0)

    def update(self, sample: Sample, known: Container[Identity]) -> None:
        rank_of, elapsed_ns = self._machine.rank_of, sample.elapsed_s * 1e9
        self.samples = [thread for thread in sample.threads if thread.cpu in rank_of]
        columns = list(zip(*self.samples, strict=True)) or [()] * len(ThreadSample._fields)
        self.field: dict[str, Sequence[Any]] = dict(zip(ThreadSample._fields, columns, strict=True))
        self._identify(known)
        self.seconds, self.cpu = sample.elapsed_s / self._second, np.array(self.field["cpu"], int)
        self.rank_before = self.carry(self.rank, -1)
        self.rank = np.array([rank_of[cpu] for cpu in self.field["cpu"]], np.int64)
        self.here = self.rows, self.rank  # indexes an array by thread and class
        self.moved: Bools = (self.rank != self.rank_before) & (self.rank_before >= 0)
        present_ns = np.full(len(self.rows), elapsed_ns)
        present_ns[self.new] = [sample.present_ns(self.samples[row]) for row in self.new]
        self.run_ns, wait_ns = np.array([self.field["run_ns"], self.field["wait_ns"]], float)
        self.running = np.minimum(self.run_ns / present_ns, 1)
        self.wanted = np.minimum(self.running + wait_ns / present_ns, 1)
        self.busy, self.saturated = self.wanted > tuning.BUSY, self.wanted > tuning.SATURATED
        self.busy_s = self.carry(self.busy_s, 0) + self.busy * present_ns / (1e9 * self._second)
        total_ns = np.zeros(max(rank_of) + 1)
        total_ns[list(rank_of)] = [(sample.busy_ns or {}).get(cpu, 0) for cpu in rank_of]
        listed = np.bincount(self.cpu, self.running, len(total_ns))
        self.cpu_load, beside = np.maximum(listed, total_ns / elapsed_ns), np.zeros(len(total_ns))
        for cpus in (list(core & self._machine.cpus) for core in self._machine.siblings):
            beside[cpus] = np.minimum(self.cpu_load[cpus].sum() - self.cpu_load[cpus], 1)
        self.cpu_sibling_load, self.sibling_load = beside, beside[self.cpu]

    def _identify(self, known: Container[Identity]) -> None:
        before, self._keys = self._keys, [self.field[key] for key in _IDENTIFYING]
        self._earlier: list[int] | None = None  # each thread's row in the last interval
        self.new: list[int] = []
        self.gone: list[Identity] = []
        if before == self._keys:
            return
        rows = {key: row for row, key in enumerate(zip(*before, strict=True))}
        self._earlier = [rows.pop(key, -1) for key in zip(*self._keys, strict=True)]
        self.new = [row for row, earlier in enumerate(self._earlier) if earlier < 0]
        self.gone = [self.names[row] for row in rows.values()]
        pairs = zip(self._earlier, self.samples, strict=True)
        self.names = [self.names[row] if row >= 0 else identity(t, known) for row, t in pairs]
        self.tids, self.rows = self.field["tid"], np.arange(len(self.samples))
        self.process, self.program = _numbered(self.field["pid"]), _numbered(self.names)
        self.any_peers = bool((self.process != self.rows).any())

    def carry(self, values: NDArray[Any], blank: object) -> NDArray[Any]:
        """The last interval's array in today's rows, with `blank` for each new thread."""
        if self._earlier is None:
            return values
        last = np.full((1, *values.shape[1:]), blank, values.dtype)
        return np.concatenate([values, last])[self._earlier]

    def count(self, chosen: Bools) -> Ints:
        """For each thread, how many of its process's threads are chosen."""
        return np.bincount(self.process[chosen], minlength=len(self.rows))[self.process]

    def most(self, values: NDArray[Any], chosen: Bools) -> Floats:
        """For each thread, the largest value among the chosen threads of its process."""
        most = np.full(values.shape, -np.inf)
        np.fmax.at(most, self.process[chosen], values[chosen].astype(float))
        return most[self.process]


def _numbered(keys: Sequence[object]) -> Ints:
    """Equal keys get the number of the last of them."""
    last = {key: row for row, key in enumerate(keys)}
    return np.array([last[key] for key in keys], np.int64)
