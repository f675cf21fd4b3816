"""What each class offers a thread just now: its clock, its crowding and its idle cores."""

from collections import defaultdict
from math import exp, log

import numpy as np

from hmpd.model import Machine, Sample
from hmpd.ports import Arrays

SATURATED = 0.93  # share of an interval that a thread must want the CPU for, to want all of it
BUSY = 0.25  # and to count as load
IDLE = 0.15  # share of an interval below which a CPU is free
SHARED_CORE_SPEED = 0.65  # of a thread whose sibling is busy, until it has been measured
CLOCK_CHANGE = 0.2
MIN_HZ, MAX_HZ = 1e7, 2e10  # outside these, a count of cycles is wrong


class Load:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        count = len(machine.classes)
        self._siblings = {cpu: core - {cpu} for core in machine.siblings for cpu in core}
        self._top_hz = [core.max_hz or 0.0 for core in machine.classes]
        self._busy: dict[int, float] = {}
        self._was_idle: set[int] = set()
        self._busy_threads: set[int] = set()
        self.sibling_cost = -log(SHARED_CORE_SPEED)  # in log speed
        self.clock = [1.0] * count  # as a share of the class's top clock
        self.supply = [1.0] * count  # of a whole core at its top clock, to a thread that wants it
        self.idle_cores = [0] * count  # that the kernel has had an interval to fill
        self.any_idle = False
        self.steady = False  # the same threads are busy as before, at the same clocks

    def update(self, sample: Sample) -> None:
        elapsed_ns = sample.elapsed_s * 1e9
        busy_ns: dict[int, int] = defaultdict(int)
        for thread in sample.threads:
            busy_ns[thread.cpu] += thread.run_ns
        known = sample.busy_ns or busy_ns
        self._busy = {cpu: known.get(cpu, 0) / elapsed_ns for cpu in self.machine.rank_of}
        busy_threads = {t.tid for t in sample.threads if t.run_ns + t.wait_ns > BUSY * elapsed_ns}
        earlier_clock = self.clock
        self._measure_classes(sample)
        self._find_idle_cores()
        self.steady = busy_threads == self._busy_threads and all(
            abs(now - before) < CLOCK_CHANGE
            for now, before in zip(self.clock, earlier_clock, strict=True)
        )
        self._busy_threads = busy_threads

    def sibling_load(self, cpu: int) -> float:
        """How busy the rest of this CPU's core was, from 0 to 1."""
        others = self._siblings.get(cpu)
        return min(1.0, sum(self._busy.get(other, 0) for other in others)) if others else 0.0

    def note_sibling(self, speed_lost: float, more_load: float) -> None:
        """Learn from a thread whose corrected speed still changed as its sibling woke or slept."""
        if abs(more_load) > 0.5:
            error = max(-0.15, min(speed_lost / more_load, 0.15))
            self.sibling_cost = max(0.0, min(self.sibling_cost + error / 3, 1.0))

    def log_clock_ratio(self, origin: int, target: int) -> float:
        """Of the two classes' top clocks; 0 until both are known."""
        start, end = self._top_hz[origin], self._top_hz[target]
        return log(end / start) if start and end else 0.0

    def save(self) -> Arrays:
        return {"top_hz": np.array(self._top_hz), "sibling_cost": np.array([self.sibling_cost])}

    def restore(self, model: Arrays) -> None:
        top_hz, (sibling_cost,) = model["top_hz"].tolist(), model["sibling_cost"].tolist()
        if not (0 <= sibling_cost <= 1 and all(hz == 0 or MIN_HZ <= hz <= MAX_HZ for hz in top_hz)):
            raise ValueError("its clocks or its cost of sharing a core cannot be real")
        self._top_hz, self.sibling_cost = top_hz, sibling_cost

    def _measure_classes(self, sample: Sample) -> None:
        classes, rank_of = self.machine.classes, self.machine.rank_of
        hz = [0.0] * len(classes)
        shares: list[list[float]] = [[] for _ in classes]
        enough_ns = SATURATED * sample.elapsed_s * 1e9
        for thread in sample.threads:
            wanted_ns = thread.run_ns + thread.wait_ns
            if (
                not thread.run_ns
                or wanted_ns < enough_ns
                or (rank := rank_of.get(thread.cpu)) is None
            ):
                continue
            share = thread.run_ns / wanted_ns
            if self._siblings:
                share *= exp(-self.sibling_cost * self.sibling_load(thread.cpu))
            shares[rank].append(share)
            counts = thread.counters.get(classes[rank].name)
            if counts and (run_ns := counts.get("run_ns")):
                # The highest, since cycles in the kernel often go uncounted.
                seen = counts.get("cycles", 0) / run_ns * 1e9
                if max(hz[rank], MIN_HZ) < seen < MAX_HZ:
                    hz[rank] = seen
        limits = sample.clock_limits or {}
        self._top_hz = [
            c.max_hz or max(pair) for c, *pair in zip(classes, self._top_hz, hz, strict=True)
        ]
        self.clock = [
            now / top if now else limits.get(core.name) or 1.0
            for core, now, top in zip(classes, hz, self._top_hz, strict=True)
        ]
        self.supply = [
            clock * (sum(seen) / len(seen) if seen else 1.0)
            for clock, seen in zip(self.clock, shares, strict=True)
        ]

    def _find_idle_cores(self) -> None:
        idle = {cpu for cpu, busy in self._busy.items() if busy < IDLE}
        lasting, self._was_idle, self.any_idle = idle & self._was_idle, idle, bool(idle)
        self.idle_cores = [0] * len(self.machine.classes)
        for cpu in lasting:
            if all(other > cpu and other in lasting for other in self._siblings.get(cpu, ())):
                self.idle_cores[self.machine.rank_of[cpu]] += 1
