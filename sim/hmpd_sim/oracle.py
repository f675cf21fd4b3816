"""The upper yardstick: it reads the hidden state, and searches for the best CPU for each thread."""

import math
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import TypeAlias

from hmpd.model import Masks
from hmpd.ports import Policy, Snapshot
from hmpd_sim.hardware import Flow
from hmpd_sim.simulator import Simulator
from hmpd_sim.workload import Thread

Change: TypeAlias = dict[int, int]  # new CPUs, by index among the threads that are awake

TRIALS = 16  # the changes that look best are worked out in full
HORIZON_S = 10.0  # a move must pay within this, or within the phase
FAIRNESS_INTERVALS = 0.5  # a thread that is this much work ahead counts 1/e as much


class Oracle(Policy):
    """Climbs by moves and exchanges, judged by the simulator's own model, until none gains.

    It pins to single CPUs, so the kernel cannot undo it, and pays for its moves like any policy.
    """

    def __init__(self, simulator: Simulator) -> None:
        super().__init__(simulator.machine, simulator.scenario.settings)
        self._simulator = simulator
        self._objective = self.settings.learning.objective
        self._solved: object = None

    def decide(self, snapshot: Snapshot) -> Masks:
        threads = self._simulator.awake
        cpus = [thread.cpu for thread in threads]
        free = [n for n, thread in enumerate(threads) if thread.tid in snapshot.weights]
        worth = self._worth(threads)
        problem = ([id(t.stage) for t in threads], free, worth, [*self._simulator.hardware.clocks])
        if self._solved != (problem, cpus):
            cpus = self._climb(threads, cpus, free, worth)
            self._solved = problem, cpus
        return {threads[n].tid: frozenset({cpus[n]}) for n in free}

    def _worth(self, threads: Sequence[Thread]) -> list[float]:
        """What a unit of each thread's work adds to the objective."""
        if self._objective == "throughput":
            return [thread.priority for thread in threads]
        if self._objective == "efficiency":
            return [1.0] * len(threads)
        least = min((t.work / t.wanted for t in threads if t.wanted), default=0.0)
        scale = FAIRNESS_INTERVALS * self._simulator.scenario.interval_s
        return [math.exp(min(0.0, least * t.wanted - t.work) / scale) + 1e-6 for t in threads]

    def _climb(
        self, threads: Sequence[Thread], cpus: list[int], free: list[int], worth: list[float]
    ) -> list[int]:
        best, flows = self._value(threads, cpus, worth)
        while True:
            likely = nlargest(TRIALS, self._steps(threads, cpus, free, worth, flows), _first)
            for change in (*(c for _, c in likely), *self._regroupings(threads, cpus, free)):
                if all(cpu in threads[n].allowed for n, cpu in change.items()):
                    trial = [change.get(n, cpu) for n, cpu in enumerate(cpus)]
                    value, trial_flows = self._value(threads, trial, worth)
                    if value > best + 1e-9:
                        best, cpus, flows = value, trial, trial_flows
                        break
            else:
                return cpus

    def _value(
        self, threads: Sequence[Thread], cpus: list[int], worth: list[float]
    ) -> tuple[float, list[Flow]]:
        scenario = self._simulator.scenario
        flows = self._simulator.hardware.flows(threads, cpus)
        value = 0.0
        for thread, cpu, weight, flow in zip(threads, cpus, worth, flows, strict=True):
            value += weight * flow.work
            if cpu != thread.cpu:
                stay_s = min(HORIZON_S, thread.left / thread.stage.best_rate, thread.job_left)
                stay_s = max(stay_s, scenario.interval_s)
                value -= weight * flow.work * scenario.kernel.move_s / stay_s
        if self._objective == "efficiency":
            value /= sum(flow.watts for flow in flows) or 1.0
        return value, flows

    def _steps(
        self,
        threads: Sequence[Thread],
        cpus: list[int],
        free: list[int],
        worth: list[float],
        flows: list[Flow],
    ) -> Iterator[tuple[float, Change]]:
        """Single moves and exchanges, each with a rough guess at its gain."""
        rank_of, hardware = self.machine.rank_of, self._simulator.hardware
        total = dict.fromkeys(self.machine.cpus, 0.0)
        crowd = dict.fromkeys(self.machine.cpus, 0)
        for cpu, weight, flow in zip(cpus, worth, flows, strict=True):
            total[cpu] += weight * flow.work
            crowd[cpu] += 1
        # CPUs that are alike in all that matters need be tried only once.
        kinds = {
            cpu: (
                rank_of[cpu],
                hardware.cache_of.get(cpu),
                crowd[cpu],
                tuple(crowd[other] for other in hardware.siblings.get(cpu, ())),
            )
            for cpu in sorted(total, key=total.__getitem__, reverse=True)
        }
        targets = {kind: cpu for cpu, kind in kinds.items()}.values()
        rooms = [(1 - f.wait) * f.pace for f in flows]

        def gain(n: int, cpu: int, room: float) -> float:
            speed = threads[n].stage.speed[rank_of[cpu]] * room
            return worth[n] * (min(speed, threads[n].process.demand) - flows[n].work)

        for a in free:
            here = cpus[a]
            freed = (total[here] - worth[a] * flows[a].work) / max(1, crowd[here] - 1)
            for cpu in targets:
                # The objective of efficiency would gain by leaving CPUs idle while threads queue.
                if cpu != here and not (self._objective == "efficiency" and crowd[cpu]):
                    part = 1 / (crowd[cpu] + 1)
                    room = hardware.clocks[rank_of[cpu]] * part
                    guess = gain(a, cpu, room) + freed - total[cpu] * part
                    yield (math.inf if self._objective == "efficiency" else guess), {a: cpu}
            for b in free:
                there = cpus[b]
                if a < b and (kinds[here] != kinds[there] or (crowd[here] > 1 and here != there)):
                    guess = gain(a, there, rooms[b]) + gain(b, here, rooms[a])
                    yield guess, {a: there, b: here}

    def _regroupings(
        self, threads: Sequence[Thread], cpus: list[int], free: list[int]
    ) -> Iterator[Change]:
        """Threads that keep step gain nothing until all have moved, so try them as one."""
        groups: dict[Thread, list[int]] = {}
        for n in free:
            if threads[n].process.sync != "none":
                groups.setdefault(threads[n].peers[0], []).append(n)
        if not groups:
            return
        by_speed = sorted(self.machine.cpus, key=self.machine.rank_of.__getitem__)
        orders = [by_speed, by_speed[::-1], *(sorted(cache) for cache in self.machine.caches)]
        for members in groups.values():
            for order in orders:
                homes = order[: len(members)]
                strays = [n for n in members if cpus[n] not in homes]
                spare = [cpu for cpu in homes if all(cpus[n] != cpu for n in members)]
                change = dict(zip(strays, spare, strict=False))
                vacated = {cpu: cpus[n] for n, cpu in change.items()}
                yield change | {n: vacated[cpus[n]] for n in free if cpus[n] in vacated}


def _first(pair: tuple[float, Change]) -> float:
    return pair[0]
