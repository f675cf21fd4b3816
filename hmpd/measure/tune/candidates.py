"""The shapes that are worth a run on a machine, and which of them lie next to each other."""

from itertools import combinations

from hmpd.files.shapes import Shape
from hmpd.model import CpuSet, Machine


class Candidates:
    """All inside `allowed`, which is the caller's own mask."""

    def __init__(self, machine: Machine, allowed: CpuSet) -> None:
        self.allowed = allowed
        classes = [cpus for core in machine.classes if (cpus := core.cpus & allowed)] or [allowed]
        extra_threads = {cpu for core in machine.siblings for cpu in sorted(core & allowed)[1:]}
        unions = {
            (first, end): frozenset().union(*classes[first:end])
            for first, end in combinations(range(len(classes) + 1), 2)
        }
        fastest = [cpus for (first, _), cpus in unions.items() if first == 0]
        with_and_without_smt = (each for cpus in fastest for each in (cpus - extra_threads, cpus))
        self.sets = sorted(dict.fromkeys(with_and_without_smt), key=len)
        """The fastest class, the two fastest, and so on; each also with one CPU of each core."""
        self.long_shots = [_filled(cpus) for (first, _), cpus in unions.items() if first]
        """Leaving out the fastest class pays only if the command disagrees about which that is."""
        self.filled_machine = _filled(self.sets[-1])
        most = len(self.sets[-1])
        steps = {n << power for power in range(most.bit_length()) for n in (1, 3, 5)}
        homes = sorted(self.sets, key=lambda cpus: bool(cpus & extra_threads))
        self._ladder = [
            Shape(next(cpus for cpus in homes if len(cpus) >= threads), threads)
            for threads in sorted({n for n in steps if n < most} | set(map(len, self.sets)))
        ]
        """Each number of threads on the fewest classes that hold it, with a core each if can be."""

    def all(self) -> list[Shape]:
        """Every shape that a search may try."""
        return list(dict.fromkeys([*self.filled(), *self._ladder, *self.masks(), *self.long_shots]))

    def filled(self) -> list[Shape]:
        """Each set with a thread for each CPU. A lone prime core seldom wins, so it comes last."""
        prime = len(self.sets[0]) == 1 and len(self.sets) > 2
        return [_filled(cpus) for cpus in (*self.sets[prime:], *self.sets[:prime])]

    def masks(self) -> list[Shape]:
        """Each set with no number of threads, for commands whose pools multiply if given one."""
        return [Shape(cpus) for cpus in self.sets if cpus != self.allowed]

    def side(self, shape: Shape, fewer: bool) -> list[Shape]:
        """The shapes with fewer threads, or with more, nearest first."""
        threads = shape.threads or 0
        if fewer:
            return [each for each in reversed(self._ladder) if (each.threads or 0) < threads]
        return [each for each in self._ladder if (each.threads or 0) > threads]


def _filled(cpus: CpuSet) -> Shape:
    return Shape(cpus, len(cpus))
