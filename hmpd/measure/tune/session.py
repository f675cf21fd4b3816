"""Tunes a command on this machine, from the first run to what is remembered."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hmpd.errors import InputError
from hmpd.files.shapes import PLAIN, Record, Shape
from hmpd.launch.process import Caller
from hmpd.launch.shape import PLACEHOLDER, VARIABLES
from hmpd.measure.session import measuring
from hmpd.measure.tune.candidates import Candidates
from hmpd.measure.tune.outcome import Data, evidence_of, outcome_of, winner
from hmpd.measure.tune.runner import Task, run_in_shape
from hmpd.measure.tune.runs import Run
from hmpd.measure.tune.search import LEAST_RUNS, Search
from hmpd.model import Machine

MAX_RUNS = 20
WARM_UP_FROM = 10  # with fewer runs than this, none can be spared by default


class Tuning:
    """With `busy`, other programs are taken to be as busy whenever the command runs."""

    def __init__(
        self,
        task: Task,
        machine: Machine,
        caller: Caller,
        max_runs: int,
        warm_ups: int,
        busy: bool,
    ) -> None:
        self.task, self.machine, self._caller, self._busy = task, machine, caller, busy
        self.allowed = frozenset(os.sched_getaffinity(0))
        self._announce: Callable[[Shape], None] = lambda _: None
        self.search = Search(
            Candidates(machine, self.allowed),
            self._run,
            max_runs,
            warm_ups=warm_ups,
            by_time=not task.figure,
            higher_is_better=bool(task.figure) and not task.lower_is_better,
        )

    def play(self, announce: Callable[[Shape], None] | None = None) -> None:
        """`announce` hears of each run before it starts. After Ctrl-C, `outcome` still works."""
        self._announce = announce or self._announce
        self.search.play()

    def warnings(self) -> Iterator[str]:
        """What the user should hear before the first run."""
        times = self.search.max_runs
        yield f"running the command up to {times} times; Ctrl-C stops it and shows what is known"
        if taken := [name for name in VARIABLES if name in self._caller.environment]:
            other = any(PLACEHOLDER in word for word in self.task.words)
            yield f"you have set {', '.join(taken)}, which no shape changes" + (
                "" if other else "; unset it to have that number tuned"
            )

    def outcome(self) -> Data:
        return outcome_of(self.search, self.task, self._caller.environment, self._busy)

    def record(self, name: str | None) -> Record:
        """What to remember of a finished search, which is the plain command if nothing won."""
        classes = tuple(core.cpus for core in self.machine.classes)
        evidence = {"date": time.strftime("%Y-%m-%d %H:%M"), **evidence_of(self.outcome())}
        shape = winner(self.search, self._busy) or PLAIN
        words, folder = tuple(self.task.words), str(Path.cwd())
        return Record(name, words, folder, self.machine.chip, classes, shape, evidence)

    def _run(self, shape: Shape, limit_s: float) -> Run:
        self._announce(shape)
        return run_in_shape(self.task, self._caller, self.allowed, shape, limit_s)


@contextmanager
def tuning(
    task: Task,
    machine: Machine,
    max_runs: int = MAX_RUNS,
    warm_ups: int | None = None,
    busy: bool = False,
) -> Iterator[Tuning]:
    """`max_runs` counts every run, warm-ups too."""
    warm_ups = int(max_runs >= WARM_UP_FROM) if warm_ups is None else warm_ups
    if max_runs - warm_ups < LEAST_RUNS:
        raise InputError(
            f"--max-runs {max_runs} counts the {warm_ups} of --warmup, and must leave {LEAST_RUNS}"
        )
    with measuring(machine) as caller:
        yield Tuning(task, machine, caller, max_runs, warm_ups, busy)
