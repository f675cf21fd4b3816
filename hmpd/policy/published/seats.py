"""The published states describe a fixed number of threads. These are their seats."""

from enum import Enum, auto

from hmpd.model import Masks, ThreadSample
from hmpd.ports import Snapshot

INCUMBENCY = 1.5  # so much busier must a thread be to take a seat, or equals would never settle


class Turn(Enum):
    """How this interval follows from the last."""

    CONTINUED = auto()  # the same threads ran where they were told to, though some may have ended
    FINISHED = auto()  # the last of them has ended
    BROKEN = auto()  # anything else, so the last action was not put to the test


class Seats:
    def __init__(self, count: int, least_demand: float) -> None:
        self.count, self._least_demand = count, least_demand
        self.threads: dict[int, ThreadSample] = {}  # by seat
        self.candidates = 0  # the threads that were busy enough for one

    def update(self, snapshot: Snapshot, wanted: Masks) -> Turn:
        """Seat the busiest threads. Newcomers sit in order of age, so that a saved model finds
        the threads of a program in the seats that they had the last time."""
        sample, before = snapshot.sample, self.threads
        seat_of = {(thread.tid, thread.start_ns): seat for seat, thread in before.items()}
        least_ns = self._least_demand * sample.elapsed_s * 1e9
        busy = [t for t in snapshot.movable if _demand(t) > least_ns and t.tid not in sample.ended]
        self.candidates = len(busy)
        if len(busy) > self.count:
            busy.sort(key=lambda t: -_demand(t) * (INCUMBENCY if _id(t) in seat_of else 1))
            del busy[self.count :]
        self.threads = {seat_of[_id(t)]: t for t in busy if _id(t) in seat_of}
        newcomers = sorted((t for t in busy if _id(t) not in seat_of), key=_age)
        obeyed = all(t.cpu in wanted.get(t.tid, ()) for t in self.threads.values())
        lost = any(s not in self.threads and t.tid not in sample.ended for s, t in before.items())
        free = (seat for seat in range(self.count) if seat not in self.threads)
        self.threads = dict(
            sorted((self.threads | dict(zip(free, newcomers, strict=False))).items())
        )
        if newcomers or lost or not obeyed or not before or sample.gap or not snapshot.acting:
            return Turn.BROKEN
        return Turn.CONTINUED if self.threads else Turn.FINISHED


def counted(thread: ThreadSample, counter: str) -> float | None:
    """A counter's sum over the classes that the thread ran on, if it is known."""
    known = [counts[counter] for counts in thread.counters.values() if counter in counts]
    return sum(known) if known else None


def work(thread: ThreadSample) -> float | None:
    """What the thread got done: by its own reports, else in instructions."""
    return counted(thread, "instructions") if thread.progress is None else thread.progress


def _demand(thread: ThreadSample) -> int:
    return thread.run_ns + thread.wait_ns


def _id(thread: ThreadSample) -> tuple[int, int]:
    return thread.tid, thread.start_ns


def _age(thread: ThreadSample) -> tuple[int, int]:
    return thread.start_ns, thread.tid
