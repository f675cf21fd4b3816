"""What each class offers a thread just now: its clock, its crowding and its idle cores."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from math import exp, log
from operator import gt, sub, truediv

import numpy as np

from hmpd.model import Machine, Sample
from hmpd.policy.cmac.track import BUSY, SATURATED, Track
from hmpd.ports import Arrays

IDLE = 0.15  # share of an interval below which a CPU is free
SHARED_CORE_SPEED = 0.65  # of a thread whose sibling is busy, until it has been measured
CLOCK_CHANGE = 0.2  # of the top clock, which counts as a change of load
SUPPLY_CHANGE = 0.01  # smaller changes are noise
LEAST_SUPPLY = 1e-4
MIN_HZ, MAX_HZ = 1e7, 2e10  # outside these, a count of cycles is wrong


class Load:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        count = len(machine.classes)
        self._siblings = {cpu: core - {cpu} for core in machine.siblings for cpu in core}
        self._names = [core.name for core in machine.classes]
        self._set_top_hz([0.0] * count)
        self._busy: dict[int, float] = {}
        self._was_idle: set[int] = set()
        self._busy_threads: set[int] = set()
        self.sibling_cost = -log(SHARED_CORE_SPEED)  # in log speed
        self.clock = [1.0] * count  # as a share of the class's top clock
        self.supply = [1.0] * count  # of a whole core at its top clock, to a thread that wants it
        self.idle_cores = [0] * count  # that the kernel has had an interval to fill
        self.any_idle = False
        self.steady = False  # the same threads are busy as before, at the same clocks

    def update(self, sample: Sample, tracks: Collection[Track]) -> None:
        busy_ns = sample.busy_ns
        if not busy_ns:
            busy_ns = defaultdict(int)
            for thread in sample.threads:
                busy_ns[thread.cpu] += thread.run_ns
        elapsed_ns = sample.elapsed_s * 1e9
        self._busy = {cpu: busy_ns.get(cpu, 0) / elapsed_ns for cpu in self.machine.rank_of}
        self._find_idle_cores()
        earlier_clock, earlier_threads = self.clock, self._busy_threads
        self._measure_classes(tracks, sample.clock_limits or {})
        self._busy_threads = {track.thread.tid for track in tracks if track.wanted > BUSY}
        self.steady = self._busy_threads == earlier_threads and (
            max(map(abs, map(sub, self.clock, earlier_clock))) < CLOCK_CHANGE
        )

    def sibling_load(self, cpu: int) -> float:
        """How busy the rest of this CPU's core was, from 0 to 1."""
        others = self._siblings.get(cpu)
        return min(1.0, sum(self._busy.get(other, 0) for other in others)) if others else 0.0

    def note_sibling(self, speed_lost: float, more_load: float) -> None:
        """Learn from a thread whose corrected speed still changed as its sibling woke or slept."""
        if abs(more_load) > 0.5:
            error = max(-0.15, min(speed_lost / more_load, 0.15))
            self.sibling_cost = max(0.0, min(self.sibling_cost + error / 3, 1.0))

    def save(self) -> Arrays:
        return {"top_hz": np.array(self._top_hz), "sibling_cost": np.array([self.sibling_cost])}

    def restore(self, model: Arrays) -> None:
        top_hz, (sibling_cost,) = model["top_hz"].tolist(), model["sibling_cost"].tolist()
        if not (0 <= sibling_cost <= 1 and all(hz == 0 or MIN_HZ <= hz <= MAX_HZ for hz in top_hz)):
            raise ValueError("its clocks or its cost of sharing a core cannot be real")
        self._set_top_hz(top_hz)
        self.sibling_cost = sibling_cost

    def _set_top_hz(self, seen: Sequence[float]) -> None:
        top = [core.max_hz or hz for core, hz in zip(self.machine.classes, seen, strict=True)]
        self._top_hz = top
        # From each class to each other; 0 until both are known.
        self.log_clock_ratios = [[log(to / of) if of and to else 0.0 for to in top] for of in top]

    def _measure_classes(self, tracks: Collection[Track], limits: Mapping[str, float]) -> None:
        names = self._names
        hz, shares, counted = [0.0] * len(names), [0.0] * len(names), [0] * len(names)
        for track in tracks:
            if track.wanted < SATURATED or not track.running:
                continue
            # A queue beside an idle CPU will not last: the kernel is about to even it out.
            rank, share = track.rank, 1.0 if self.any_idle else track.running / track.wanted
            if self._siblings:
                share *= exp(-self.sibling_cost * self.sibling_load(track.thread.cpu))
            shares[rank] += share
            counted[rank] += 1
            counts = track.thread.counters.get(names[rank])
            if counts and (run_ns := counts.get("run_ns")):
                # The highest, since cycles in the kernel often go uncounted.
                seen = counts.get("cycles", 0) / run_ns * 1e9
                if seen > hz[rank] and MIN_HZ < seen < MAX_HZ:
                    hz[rank] = seen
        if any(map(gt, hz, self._top_hz)):
            self._set_top_hz(list(map(max, hz, self._top_hz)))
        self.clock, supply = [], []
        for rank, name in enumerate(names):
            clock = hz[rank] / self._top_hz[rank] if hz[rank] else limits.get(name) or 1.0
            self.clock.append(max(clock, LEAST_SUPPLY))
            share = shares[rank] / counted[rank] if counted[rank] else 1.0
            supply.append(max(clock * share, LEAST_SUPPLY))
        # Bids stand for as long as this list does.
        if any(abs(ratio - 1) > SUPPLY_CHANGE for ratio in map(truediv, supply, self.supply)):
            self.supply = supply

    def _find_idle_cores(self) -> None:
        idle = {cpu for cpu, busy in self._busy.items() if busy < IDLE}
        lasting, self._was_idle, self.any_idle = idle & self._was_idle, idle, bool(idle)
        self.idle_cores = [0] * len(self.machine.classes)
        for cpu in lasting:
            if all(other > cpu and other in lasting for other in self._siblings.get(cpu, ())):
                self.idle_cores[self.machine.rank_of[cpu]] += 1
