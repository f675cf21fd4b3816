"""Simulated commands for `tune`: how long each takes in any shape, on a few kinds of machine."""

import math
from itertools import combinations
from random import Random
from typing import NamedTuple

from hmpd.files.shapes import PLAIN, Shape
from hmpd.measure.tune.candidates import Candidates
from hmpd.measure.tune.runs import Ending, Run
from hmpd.measure.tune.search import Search
from hmpd.model import CoreClass, Machine, class_names


def machine_of(*sizes, smt=False):
    """CPUs in each class, fastest first. With `smt`, the first class's are in pairs."""
    starts = [sum(sizes[:rank]) for rank in range(len(sizes) + 1)]
    classes = (
        CoreClass(name, frozenset(range(starts[rank], starts[rank + 1])), 1024 >> rank)
        for rank, name in enumerate(class_names(len(sizes)))
    )
    siblings = (frozenset({cpu, cpu + 1}) for cpu in range(0, sizes[0] * smt, 2))
    return Machine(tuple(classes), tuple(siblings))


MACHINES = {
    "4+4": machine_of(4, 4),
    "1+3+4": machine_of(1, 3, 4),
    "8+16 with SMT": machine_of(16, 16, smt=True),
}


class Command(NamedTuple):
    machine: Machine
    speeds: tuple[float, ...]  # of one thread on each class
    team: bool = True  # its threads meet at a barrier; else they share a queue
    runtime: str = "follows the mask"  # or "ignores the mask", or "multiplies"
    serial: float = 0.0  # Amdahl's share
    contention: float = 0.0  # the cost of each further thread
    bandwidth: float = math.inf  # the most that memory can feed, in big cores
    smt: float = 1.2  # a core's speed with two threads

    @classmethod
    def drawn(cls, machine, random):
        little = random.uniform(0.25, 0.7)  # real programs gain 1.4x to 4x on a big core
        inner = (random.uniform(0.7, 0.9) for _ in machine.classes[2:])
        cpus = len(machine.cpus)
        return cls(
            machine,
            speeds=(1, *sorted(inner, reverse=True), little)[: len(machine.classes)],
            team=random.random() < 0.5,
            runtime=random.choice(["follows the mask"] * 2 + ["ignores the mask", "multiplies"]),
            serial=random.uniform(0, 0.1),
            contention=random.choice([0, 10 ** random.uniform(-1.5, 0.3) / cpus**1.5]),
            bandwidth=random.choice([math.inf, math.inf, random.uniform(0.25, 0.6) * cpus]),
            smt=random.uniform(0.95, 1.3),
        )

    def seconds(self, shape):
        cpus = shape.cpus or self.machine.cpus
        unasked = len(self.machine.cpus if self.runtime == "ignores the mask" else cpus)
        threads = shape.threads or unasked
        if self.runtime == "multiplies":  # a worker for each CPU, each with a pool of its own
            threads = len(cpus) * (shape.threads or 1)
        paces = self._paces(cpus, threads)
        speed = len(paces) * min(paces) if self.team else sum(paces)
        crowding = max(1, threads / len(cpus)) ** (0.7 if self.team else 0.1)
        parallel = crowding / min(speed, self.bandwidth) + self.contention * (threads - 1)
        return self.serial / paces[0] + (1 - self.serial) * parallel

    def _paces(self, cpus, threads):
        """Of each CPU in use. The kernel fills fast cores first, and second siblings last."""
        partner = {cpu: core - {cpu} for core in self.machine.siblings for cpu in core}
        second = {cpu for cpu in cpus if any(p in cpus and p < cpu for p in partner.get(cpu, ()))}
        used = sorted(cpus, key=lambda cpu: (cpu in second, cpu))[:threads]
        return [
            self.speeds[self.machine.rank_of[cpu]]
            * (self.smt / 2 if partner.get(cpu, set()) & set(used) else 1)
            for cpu in used
        ]

    def best_seconds(self):
        """Over every union of classes, with and without SMT, and every number of threads."""
        classes, second = self.machine.classes, {max(core) for core in self.machine.siblings}
        unions = (
            frozenset().union(*(core.cpus for core in chosen))
            for size in range(1, len(classes) + 1)
            for chosen in combinations(classes, size)
        )
        sets = {cpus for union in unions for cpus in (union, union - second)}
        shapes = (Shape(cpus, n or None) for cpus in sets for n in range(len(cpus) + 1))
        return min(map(self.seconds, shapes))


def tuned(machine, seconds, max_runs=20, seed=0):
    """The finished search of a command that takes `seconds(shape)`."""

    def run(shape, limit_s):
        if (wall_s := seconds(shape)) > limit_s:
            return Run(shape, Ending.SLOW, limit_s)
        return Run(shape, Ending.DONE, wall_s, wall_s)

    candidates = Candidates(machine, machine.cpus)
    search = Search(candidates, run, max_runs, warm_ups=1, random=Random(seed))
    search.play()
    return search


def regret(machine, seed, noise=0.03, max_runs=20):
    """For a random command, the speed that tune's answer and the plain command leave unused."""
    random = Random(seed)
    command = Command.drawn(machine, random)

    def seconds(shape):
        return 100 * command.seconds(shape) * random.lognormvariate(0, noise)

    search, best_s = tuned(machine, seconds, max_runs, seed), command.best_seconds()
    answer = search.finalist if search.confirmed else PLAIN
    return 1 - best_s / command.seconds(answer), 1 - best_s / command.seconds(PLAIN), search


def unhelped(random):
    """A command that no shape helps, on a machine that warms up, heats up, wanders and stalls."""
    cold, fading = random.uniform(0, 1), random.uniform(0.3, 0.9)
    heat, noise = random.uniform(-0.01, 0.02), random.uniform(0.005, 0.05)
    runs, wander = 0, 0.0

    def seconds(_):
        nonlocal runs, wander
        runs, wander = runs + 1, wander + random.gauss(0, 0.015)
        stall = random.uniform(1.2, 2.5) if random.random() < 0.08 else 1
        drift = (1 + cold * fading**runs) * math.exp(heat * runs + wander)
        return 10 * drift * stall * random.lognormvariate(0, noise)

    return seconds
