"""Shrivastava's scheduler: Sarsa over five tables pins the busiest threads to reserved cores.

Saurabh Shrivastava, "Reinforcement Learning for Scheduling Threads on a Multi-Core Processor".
"""

import zlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from hmpd import schema
from hmpd.config import Settings
from hmpd.model import Insight, Machine, Masks, Notice, ThreadSample
from hmpd.policy.published.sarsa import Agent, Floats, SarsaOptions, State
from hmpd.policy.published.seats import Seats, Turn, counted
from hmpd.ports import Arrays, Policy, Snapshot
from hmpd.schema import Between

TABLES = 5
INDEX_BITS = 14
PUBLISHED_CORES = 4
INTERACTION_MEMORY = 8  # intervals

Field = tuple[int, int]
"""A value, and its width in bits."""


@dataclass(frozen=True)
class QuartileOptions(SarsaOptions):
    threads: Annotated[int, Between(1, 16)] = 4
    cores: Annotated[int, Between(1, 16)] | None = None  # by default 4, or half a smaller machine
    reward: Literal["time", "counters"] = "time"
    interaction: bool = False


class Tables:
    """A state is the index of each action's entry in each table."""

    def __init__(self) -> None:
        self.entries = np.zeros((TABLES, 1 << INDEX_BITS))
        self.arrays: Arrays = {"tables": self.entries}
        self._each = np.arange(TABLES)

    def values(self, state: State) -> Floats:
        return self.entries[self._each, state]

    def train(self, state: State, action: int, targets: Floats, alpha: float) -> None:
        entry = self._each, state[action]
        self.entries[entry] = (1 - alpha) * self.entries[entry] + alpha * targets


class Quartile(Policy):
    """An action moves one thread to one core. To name the core that it is on is to do nothing."""

    confines_others = True

    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        options = schema.read(QuartileOptions, settings.learning.options, "learning.options")
        self.options = options
        fastest_first = [cpu for core in machine.classes for cpu in sorted(core.cpus)]
        half = max(1, len(fastest_first) // 2)
        self.reserved = fastest_first[: options.cores or min(PUBLISHED_CORES, half)]
        self._others = machine.cpus.difference(self.reserved)
        self._core_bits = ((options.cores or PUBLISHED_CORES) - 1).bit_length()
        self._action_bits = (options.threads - 1).bit_length() + self._core_bits
        self._tables = Tables()
        self.agent = Agent(self._tables, options, np.random.default_rng(settings.learning.seed))
        self._seats = Seats(options.threads, least_demand=0)
        self._cores: dict[int, int] = {}  # by tid, an index into `reserved`
        self._run_times: deque[list[int]] = deque(maxlen=INTERACTION_MEMORY)
        self._masks: Masks = {}
        self._uncounted = self._warned = False

    def decide(self, snapshot: Snapshot) -> Masks:
        if self._seats.update(snapshot, self._masks) is not Turn.CONTINUED:
            self.agent.forget()
            self._run_times.clear()
        threads, elapsed_s = self._seats.threads, snapshot.sample.elapsed_s
        self._cores = {t.tid: self._core_of(t, seat) for seat, t in threads.items()}
        if threads and snapshot.acting:
            cores = range(len(self.reserved))
            moves = [seat << self._core_bits | core for seat in threads for core in cores]
            reward = self._reward(list(threads.values()), elapsed_s)
            move = self.agent.step(reward, self._state(elapsed_s), moves)
            seat, core = divmod(move, 1 << self._core_bits)
            self._cores[threads[seat].tid] = core
        masks = {t.tid: self._others for t in snapshot.movable if self._others}
        self._masks = masks | {t: frozenset({self.reserved[c]}) for t, c in self._cores.items()}
        return self._masks

    def observe(self, granted: Masks) -> Sequence[Notice]:
        if self._warned or not self._uncounted:
            return ()
        self._warned = True
        return [Notice("quartile learns nothing while instructions go uncounted", warning=True)]

    def explain(self, tid: int) -> Insight | None:
        if tid in self._cores:
            return Insight(f"it is among the busiest, on CPU {self.reserved[self._cores[tid]]}")
        return Insight("it is kept off the reserved cores") if tid in self._masks else None

    def model(self) -> Arrays:
        return self.agent.model()

    def restore(self, model: Arrays) -> None:
        self.agent.restore(model)

    def table_use(self) -> Mapping[str, float]:
        touched = (self._tables.entries != 0).mean(axis=1)
        return {f"table {number}": float(share) for number, share in enumerate(touched, 1)}

    def _core_of(self, thread: ThreadSample, seat: int) -> int:
        """The reserved core that it ran on. One that ran elsewhere is given its seat's."""
        if thread.cpu in self.reserved:
            return self.reserved.index(thread.cpu)
        return self._cores.get(thread.tid, seat % len(self.reserved))

    def _reward(self, threads: Sequence[ThreadSample], elapsed_s: float) -> float:
        if self.options.reward == "time":
            return time_reward(threads, elapsed_s)
        known = [n for thread in threads if (n := counted(thread, "instructions")) is not None]
        if len(known) < len(threads):
            self._uncounted = True
            self.agent.forget()
        # It gets the range of the published reward. Were it always positive, the tables, which
        # start at zero, would hold to whichever action they tried first.
        rate = sum(known) / len(threads) / (elapsed_s * 1e9)  # about IPC times GHz
        return (rate - 1) / (rate + 1)

    def _state(self, elapsed_s: float) -> State:
        """The first table sees every core. Each other sees all about one thread (or about every
        fourth), and the cores of its two neighbours. All see the action."""
        count = self.options.threads
        cores: list[Field] = [(0, self._core_bits)] * count
        times: list[list[Field]] = [[(0, 2), (0, 2)]] * count
        for seat, thread in self._seats.threads.items():
            cores[seat] = self._cores[thread.tid], self._core_bits
            spans = thread.wait_ns, thread.blocked_ns(elapsed_s)
            times[seat] = [(_quartile(ns / (elapsed_s * 1e9)), 2) for ns in spans]
        pairs = self._interactions() if self.options.interaction else [[]] * count
        about = [
            [cores[s], *times[s], cores[s - 1], cores[(s + 1) % count], *pairs[s]]
            for s in range(count)
        ]
        views = [[*cores, times[0][0]]] + [
            [field for fields in about[first % count :: TABLES - 1] for field in fields]
            for first in range(TABLES - 1)
        ]
        rows = [_pack(view, INDEX_BITS - self._action_bits) << self._action_bits for view in views]
        return np.add.outer(np.arange(1 << self._action_bits), rows)

    def _interactions(self) -> list[list[Field]]:
        """For each pair, how closely their run times have lately risen and fallen together."""
        seats, threads = range(self.options.threads), self._seats.threads
        self._run_times.append([threads[s].run_ns if s in threads else 0 for s in seats])
        changes = np.array(self._run_times, float)
        changes -= changes.mean(axis=0)
        changes /= np.maximum(np.linalg.norm(changes, axis=0), 1)
        correlation = (changes.T @ changes).tolist()
        return [
            [(_quartile((1 + correlation[a][b]) / 2), 2) for b in seats if b != a] for a in seats
        ]


def time_reward(threads: Sequence[ThreadSample], elapsed_s: float) -> float:
    scheduled = sum(thread.run_ns for thread in threads)
    held_up = sum(thread.wait_ns + thread.blocked_ns(elapsed_s) for thread in threads)
    return (scheduled - held_up) / (scheduled + held_up)


def _quartile(share: float) -> int:
    return int(min(3, max(0, 4 * share)))


def _pack(fields: Iterable[Field], bits: int) -> int:
    """The fields side by side. Only a state larger than the published one needs hashing to fit."""
    packed = width = 0
    for value, size in fields:
        packed, width = packed << size | value, width + size
    return packed if width <= bits else zlib.crc32(packed.to_bytes(width // 8 + 1)) % (1 << bits)
