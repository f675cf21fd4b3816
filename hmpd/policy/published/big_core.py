"""What Yan's schedulers share: each step, they choose who runs on the big core.

Xiaolei Yan, "Reinforcement Learning Scheduler for Heterogeneous Multi-core Processors", 2013. It
had one big core and one program a core. Here "big" is the fastest class, and every other CPU is
little. The seated threads get their share of the big cores, and the rest are left to the kernel.
"""

from abc import ABC, abstractmethod
from typing import Annotated, TypeAlias

from hmpd.config import Settings
from hmpd.model import Insight, Machine, Masks, Sample
from hmpd.policy.published.seats import Seats, Turn, counted, work
from hmpd.ports import Policy, Snapshot
from hmpd.schema import Between

SeatCount: TypeAlias = Annotated[int, Between(2, 8)]
Favoured: TypeAlias = tuple[int, ...]
"""The seats that have the big cores, the one that has had them longest first."""

STEP = 10_000  # cycles or instructions; a real interval is always longer
MAX_STEP_INTERVALS = 8  # in case the count never comes
BUSY = 0.1  # the share of an interval that a thread must want, to be worth placing


class Step:
    """The intervals between two choices."""

    def __init__(self) -> None:
        self.intervals, self.elapsed_s, self.counted = 0, 0.0, 0.0
        self.work: dict[int, float] = {}  # by seat
        self.stalled = False  # some thread got nothing done for a whole interval


class BigCorePolicy(Policy, ABC):
    step_counter = "instructions"

    def __init__(self, machine: Machine, settings: Settings, seats: int) -> None:
        super().__init__(machine, settings)
        self.seats = Seats(seats, BUSY)
        self.favoured: Favoured = ()
        self._big = machine.classes[0].cpus
        self._little = machine.cpus - self._big
        self._step = Step()
        self._masks: Masks = {}

    @abstractmethod
    def choose(self, step: Step) -> Favoured:
        """As many seats as are favoured now."""

    @abstractmethod
    def interrupt(self, turn: Turn) -> None:
        """The threads have finished, or the last choice cannot be judged."""

    def decide(self, snapshot: Snapshot) -> Masks:
        if not self._little:
            return {}
        turn = self.seats.update(snapshot, self._masks)
        threads = self.seats.threads
        if turn is not Turn.CONTINUED:
            self.interrupt(turn)
            self._step, self.favoured = Step(), ()
        if not (threads and snapshot.acting):
            self._masks = {}
            return {}
        self.favoured = self._fill_big_cores()
        if self._extend_step(snapshot.sample):
            self.favoured, self._step = self.choose(self._step), Step()
        self._masks = {
            thread.tid: self._big if seat in self.favoured else self._little
            for seat, thread in threads.items()
        }
        return self._masks

    def explain(self, tid: int) -> Insight | None:
        if tid not in self._masks:
            return None
        chosen = "it" if self._masks[tid] == self._big else "another thread"
        return Insight(f"{self.settings.learning.policy} chose {chosen} for the big cores")

    def _fill_big_cores(self) -> Favoured:
        """Keep those who have them, then take those who are there already."""
        threads = self.seats.threads
        share = len(self._big) / min(self.seats.candidates, len(self.machine.cpus))
        places = max(1, round(len(threads) * min(1, share)))
        kept = [seat for seat in self.favoured if seat in threads]
        if len(kept) < places:
            others = (seat for seat in threads if seat not in kept)
            kept += sorted(others, key=lambda seat: threads[seat].cpu not in self._big)
        return tuple(kept[:places])

    def _extend_step(self, sample: Sample) -> bool:
        """Add an interval to the step, and say whether that completes it."""
        step = self._step
        step.intervals += 1
        step.elapsed_s += sample.elapsed_s
        for seat, thread in self.seats.threads.items():
            done = work(thread)
            if done is None:  # all that is left to go by is the kernel's idea of the core
                rank = self.machine.rank_of.get(thread.cpu, -1)
                done = thread.run_ns * self.machine.classes[rank].capacity / 1024
            step.work[seat] = step.work.get(seat, 0) + done
            step.stalled |= not done
        count = counted(self.seats.threads[self.favoured[-1]], self.step_counter)
        step.counted += STEP if count is None else count
        return step.counted >= STEP or step.intervals >= MAX_STEP_INTERVALS
