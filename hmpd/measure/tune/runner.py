"""Runs the real command in a shape, just as `exec` would start it."""

import math
import os
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hmpd.errors import HmpdError
from hmpd.files.shapes import Shape
from hmpd.launch.descendants import busy_s
from hmpd.launch.process import Caller
from hmpd.launch.shape import variables_for, words_for
from hmpd.linux.procfs import parse_schedstat
from hmpd.measure.figure import required_figure
from hmpd.measure.jobs import Command, CommandFailed, run_jobs
from hmpd.measure.pauses import say_discarded
from hmpd.measure.tune.runs import Ending, Run
from hmpd.model import CpuSet

MAX_THREADS_SEEN = 256  # in one look


class Task(NamedTuple):
    """What the user wants tuned, and by which measure."""

    words: Sequence[str]
    figure: re.Pattern[str] | None = None  # else wall time
    lower_is_better: bool = False  # of the figure
    prepare: str | None = None  # a shell command, run before each run and not timed
    timeout_s: float = math.inf


def run_in_shape(task: Task, caller: Caller, allowed: CpuSet, shape: Shape, limit_s: float) -> Run:
    if task.prepare:
        _prepare(task.prepare, caller, task.timeout_s)
    command, threads = Command.of(words_for(shape, task.words, allowed)), _Threads(shape)
    machine_s = busy_s(allowed)
    try:
        [outcome] = run_jobs(
            [command],
            caller.adding(variables_for(shape, caller.environment)),
            "all" if task.figure else "errors",
            shape.cpus,
            min(limit_s, task.timeout_s),
            look=threads.look,
            leave_nothing=True,
        )
        wall_s = outcome.wall_s
        if outcome.pause:
            say_discarded(outcome.pause)
            return Run(shape, Ending.DISCARDED, wall_s)
        if outcome.cut_short and limit_s < task.timeout_s:
            return Run(shape, Ending.SLOW, limit_s, left_mask=threads.left_mask)
        if outcome.cut_short:
            problem = f"`{command.text}` outlasted --timeout {task.timeout_s:g}"
            return Run(shape, Ending.TIMED_OUT, task.timeout_s, problem=problem)
        value = required_figure(task.figure, command, outcome.output) if task.figure else wall_s
    except CommandFailed as error:
        return Run(shape, Ending.FAILED, 0.0, problem=str(error))
    other_cpus = (busy_s(allowed) - machine_s - outcome.cpu_s) / wall_s
    return Run(shape, Ending.DONE, wall_s, value, "", threads.left_mask, other_cpus, threads.queued)


def _prepare(line: str, caller: Caller, timeout_s: float) -> None:
    try:
        [outcome] = run_jobs([Command.shell(line)], caller, "errors", limit_s=timeout_s)
    except CommandFailed as error:
        raise HmpdError(f"--prepare: {error}") from None
    if outcome.cut_short:
        raise HmpdError(f"--prepare: `{line}` outlasted --timeout {timeout_s:g}")


class _Threads:
    """What a few looks at a run's threads show."""

    def __init__(self, shape: Shape) -> None:
        self._cpus = shape.cpus
        self._began_ns = time.monotonic_ns()
        self._waited_ns: dict[int, int] = {}
        self.left_mask, self.queued = False, 0.0

    def look(self, pids: Collection[int]) -> None:
        tids = []
        for pid in pids:
            with suppress(OSError):
                tids += os.listdir(f"/proc/{pid}/task")  # noqa: PTH208 (pathlib's is slower)
        for tid in map(int, tids[:MAX_THREADS_SEEN]):
            with suppress(OSError):
                self.left_mask |= bool(self._cpus and os.sched_getaffinity(tid) - self._cpus)
                line = Path(f"/proc/{tid}/task/{tid}/schedstat").read_bytes()
                self._waited_ns[tid] = parse_schedstat(line)[1]
        self.queued = sum(self._waited_ns.values()) / (time.monotonic_ns() - self._began_ns)
