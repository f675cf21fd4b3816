"""Runs the user's commands side by side, and times each."""

import math
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from threading import Event
from typing import IO, Literal, NamedTuple

import psutil

from hmpd.errors import HmpdError, InputError
from hmpd.model import CpuSet

MAX_OUTPUT_BYTES = 1 << 20  # only the end of a command's output is read
ERROR_LINES = 20
GRACE_S = 2.0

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


class Outcome(NamedTuple):
    wall_s: float
    cpu_s: float  # with that of the children that it waited for
    output: str


def run_jobs(
    commands: Sequence[Command],
    environment: Mapping[str, str],
    output: Output,
    cpus: CpuSet | None = None,
    limit_s: float = math.inf,
) -> list[Outcome]:
    """If one fails, it raises that one's error. Whatever cuts them short stops them all."""
    with ExitStack() as files, ThreadPoolExecutor(len(commands)) as threads:
        kept = (None if output == "shown" else TemporaryFile() for _ in commands)  # noqa: SIM115
        jobs = [
            _Job(command, file and files.enter_context(file))
            for command, file in zip(commands, kept, strict=True)
        ]
        futures = []
        try:
            for job in jobs:
                futures.append(threads.submit(job.run, environment, output, cpus))
                job.started.wait()
            wait(futures, limit_s if limit_s < 1e9 else None, FIRST_EXCEPTION)
        finally:
            if not all(future.done() and not future.exception() for future in futures):
                for job in jobs:
                    job.stop(signal.SIGTERM)
                try:
                    wait(futures, GRACE_S)
                finally:
                    for job in jobs:
                        job.stop(signal.SIGKILL)
        return [future.result() for future in futures]


@contextmanager
def signals_interrupt() -> Iterator[None]:
    """Make other requests to stop act like Ctrl-C, so that the same clean-up runs."""
    numbers = (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
    before = {n: handler for n in numbers if (handler := signal.getsignal(n)) != signal.SIG_IGN}
    for number in before:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Job:
    def __init__(self, command: Command, kept: IO[bytes] | None) -> None:
        self._command, self._kept = command, kept
        self._process: subprocess.Popen[bytes] | None = None
        self._family: list[psutil.Process] = []
        self._stopped = False
        self.started = Event()

    def run(self, environment: Mapping[str, str], output: Output, cpus: CpuSet | None) -> Outcome:
        """In a thread of its own, whose mask the command inherits from its first instruction."""
        try:
            if cpus:
                os.sched_setaffinity(0, cpus)
            start = time.perf_counter()
            self._process = process = subprocess.Popen(
                self._command.words,
                stdin=subprocess.DEVNULL,
                stdout={"errors": subprocess.DEVNULL, "all": self._kept, "shown": 2}[output],
                stderr=self._kept,
                env={**os.environ, **environment},
                process_group=0,
            )
        except OSError as error:
            program = self._command.words[0]
            hint = "; put `sh -c` before a shell's command line" if " " in program else ""
            raise InputError(f"cannot run {program!r}: {error.strerror}{hint}") from None
        finally:
            self.started.set()
        cpu_s = self._wait_for(process)
        wall_s = time.perf_counter() - start
        if process.returncode and not self._stopped:
            raise HmpdError(self._complaint(process.returncode, output))
        return Outcome(wall_s, cpu_s, self._output())

    def _wait_for(self, process: subprocess.Popen[bytes]) -> float:
        """Returns its CPU time. A prompt would stop it for ever, since it is in the background."""
        while True:
            _, status, usage = os.wait4(process.pid, os.WUNTRACED)
            if not os.WIFSTOPPED(status):
                process.returncode = os.waitstatus_to_exitcode(status)
                return usage.ru_utime + usage.ru_stime
            if os.WSTOPSIG(status) in (signal.SIGTTIN, signal.SIGTTOU):
                self.stop(signal.SIGKILL)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(GRACE_S)
                raise HmpdError(f"`{self._command.text}` needs the terminal, so it cannot be timed")

    def stop(self, number: int) -> None:
        self._stopped = True
        self.started.wait(GRACE_S)
        if not self._process:
            return
        if self._process.returncode is None:
            with suppress(psutil.Error):
                self._family += psutil.Process(self._process.pid).children(recursive=True)
        elif psutil.pid_exists(self._process.pid):  # its group has gone, and the id is another's
            return
        with suppress(OSError):
            os.killpg(self._process.pid, number)
        for member in self._family:  # some, such as `timeout`, start groups of their own
            with suppress(psutil.Error, OSError):
                if os.getpgid(member.pid) != self._process.pid:
                    member.send_signal(number)

    def _output(self) -> str:
        if not self._kept:
            return ""
        self._kept.seek(max(0, self._kept.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
        return self._kept.read(MAX_OUTPUT_BYTES).decode(errors="replace")

    def _complaint(self, status: int, output: Output) -> str:
        how = f"exited with status {status}"
        if status < 0:
            how = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        lines = [f"  {line[:500]}" for line in self._output().expandtabs().splitlines()]
        if not lines and output == "errors":
            lines = ["  It printed no error, and its standard output was not kept."]
        return "\n".join([f"`{self._command.text}` {how}", *lines[-ERROR_LINES:]])
