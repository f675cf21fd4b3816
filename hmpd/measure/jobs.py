"""Runs the user's commands side by side, and times each."""

import math
import os
import shlex
import signal
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import IO, Literal, NamedTuple

from hmpd.errors import HmpdError, InputError
from hmpd.launch.descendants import Descendants
from hmpd.launch.process import Caller, CannotStart, spawn
from hmpd.measure.pauses import Pause, noting_pauses
from hmpd.model import CpuSet

MAX_OUTPUT_BYTES = 1 << 20  # only the end of a command's output is read
ERROR_LINES = 20
GRACE_S = 2.0
# Each look at the processes takes a little from a command that fills every CPU.
FIRST_LOOK_S, LOOK_GROWTH, LONGEST_LOOK_S = 0.1, 3, 2.0

Output = Literal["errors", "all", "shown"]
"""What is kept of a command's output, or else it is shown on standard error."""


class Command(NamedTuple):
    words: Sequence[str]
    text: str

    @classmethod
    def of(cls, words: Sequence[str]) -> "Command":
        return cls(words, shlex.join(words))

    @classmethod
    def shell(cls, line: str) -> "Command":
        return cls(("/bin/sh", "-c", line), line)


class CommandFailed(HmpdError):
    pass


class Outcome(NamedTuple):
    wall_s: float
    cpu_s: float  # with that of the children that it waited for
    output: str
    cut_short: bool  # by the time limit
    pause: Pause | None  # with one, the times mean nothing


def run_jobs(
    commands: Sequence[Command],
    caller: Caller,
    output: Output,
    cpus: CpuSet | None = None,
    limit_s: float = math.inf,
    *,
    look: Callable[[Collection[int]], None] | None = None,
    leave_nothing: bool = False,
) -> list[Outcome]:
    """If one fails, it raises CommandFailed. Whatever cuts them short ends all that they started.

    `look` is shown their processes now and then. With `leave_nothing`, those that outlive a
    command which succeeded are ended too.
    """
    descendants, jobs = Descendants(), []
    with ExitStack() as stack:
        pauses = stack.enter_context(noting_pauses(descendants))
        files = [
            None if output == "shown" else stack.enter_context(TemporaryFile()) for _ in commands
        ]
        null = stack.enter_context(open(os.devnull, "r+b")).fileno()  # noqa: PTH123
        threads = stack.enter_context(ThreadPoolExecutor(len(commands)))
        futures: list[Future[Outcome]] = []
        try:
            for command, file in zip(commands, files, strict=True):
                errors = file.fileno() if file else 2
                streams = {0: null, 1: null if output == "errors" else errors, 2: errors}
                jobs.append(job := _Job(command, file, output, caller, cpus, streams))
                descendants.awaited.add(job.pid)
                futures.append(threads.submit(job.wait))
            _await(futures, descendants, limit_s, look)
        finally:
            sound = futures and all(each.done() and not each.exception() for each in futures)
            for job in jobs:
                job.cut_short = True
            if leave_nothing or not sound:
                descendants.end(GRACE_S)
        outcomes = [future.result() for future in futures]
    return [outcome._replace(pause=next(iter(pauses), outcome.pause)) for outcome in outcomes]


def _await(
    futures: Sequence[Future[Outcome]],
    descendants: Descendants,
    limit_s: float,
    look: Callable[[Collection[int]], None] | None,
) -> None:
    deadline, gap_s = time.monotonic() + limit_s, FIRST_LOOK_S
    while (left_s := deadline - time.monotonic()) > 0:
        done, running = wait(futures, min(gap_s, left_s), FIRST_EXCEPTION)
        if not running or any(future.exception() for future in done):
            return
        living = descendants.living()
        if look:
            look(living)
        gap_s = min(gap_s * LOOK_GROWTH, LONGEST_LOOK_S)


class _Job:
    """It has a process group of its own, so that Ctrl-C reaches only us."""

    def __init__(
        self,
        command: Command,
        kept: IO[bytes] | None,
        output: Output,
        caller: Caller,
        cpus: CpuSet | None,
        streams: dict[int, int],
    ) -> None:
        self._command, self._kept, self._output_kind = command, kept, output
        self.cut_short = False
        try:
            self.pid, self._began_s = spawn(command.words, caller, cpus, streams, own_group=True)
        except CannotStart as error:
            program = command.words[0]
            hint = "; put `sh -c` before a shell's command line" if " " in program else ""
            raise InputError(f"cannot run {program!r}: {error.reason}{hint}") from None

    def wait(self) -> Outcome:
        pause = None
        while os.WIFSTOPPED((ended := os.wait4(self.pid, os.WUNTRACED))[1]):
            pause = Pause.STOPPED
            if os.WSTOPSIG(ended[1]) in (signal.SIGTTIN, signal.SIGTTOU):  # it would wait for ever
                os.kill(self.pid, signal.SIGKILL)
                os.waitpid(self.pid, 0)
                text = self._command.text
                raise CommandFailed(f"`{text}` needs the terminal, so it cannot be timed")
        wall_s, cut_short = time.perf_counter() - self._began_s, self.cut_short
        _, status, usage = ended
        if status and not cut_short:
            raise CommandFailed(self._complaint(os.waitstatus_to_exitcode(status)))
        return Outcome(wall_s, usage.ru_utime + usage.ru_stime, self._output(), cut_short, pause)

    def _output(self) -> str:
        if not self._kept:
            return ""
        self._kept.seek(max(0, self._kept.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        return self._kept.read(MAX_OUTPUT_BYTES).decode(errors="replace")

    def _complaint(self, status: int) -> str:
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        lines = [f"  {line[:500]}" for line in self._output().expandtabs().splitlines()]
        if not lines and self._output_kind == "errors":
            lines = ["  It printed no error, and its standard output was not kept."]
        return "\n".join([f"`{self._command.text}` {how}", *lines[-ERROR_LINES:]])
