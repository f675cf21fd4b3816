"""Runs a command as if hmpd were not there, but in its shape and with a daemon beside it."""

import os
import signal
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple, NoReturn

from hmpd.config import LearningSettings
from hmpd.imports import import_without_blas_threads
from hmpd.launch.choice import Choice
from hmpd.launch.descendants import adopt_orphans, read_stat
from hmpd.launch.embedded_daemon import DaemonOptions, EmbeddedDaemon
from hmpd.launch.process import Caller, become, spawn
from hmpd.launch.shape import variables_for
from hmpd.launch.signals import block_signals, wait_for
from hmpd.linux.claims import RLIMIT_LOCKS, claim
from hmpd.model import Machine
from hmpd.service.signals import FATAL

CHECK_S = 0.5  # how often a daemon that is not the command's parent looks whether it has ended


class Result(NamedTuple):
    status: int  # or minus the signal that killed the command, if we were sent it too
    wall_s: float = 0.0
    managed: bool = False  # whether the daemon was loaded
    importing: bool = False  # a thread is loading it still, and Python should not wait for that


def supervise(
    choice: Choice, machine: Machine, options: DaemonOptions, warn: Callable[[str], None]
) -> Result:
    """It takes over this process's signals and children, so it is the last thing that one does."""
    caller = Caller.now()
    caller = caller.adding(variables_for(choice.shape, caller.environment))
    block_signals()
    options.settings.check_against(machine)
    if _may_be_refused(options.settings.learning):
        options = options._replace(at_once=True)
        manager = import_without_blas_threads("hmpd.service.manager")
        manager.checked_policy(options.settings, scoped=True)
    with claim(), ExitStack() as stack:
        embedded = None
        try:
            embedded = EmbeddedDaemon(options, _placeable(choice, machine), warn)
        except OSError as error:  # as in a container with no writable /tmp
            warn(f"the command goes on without a daemon: {error.filename}: {error.strerror}")
        if embedded:
            stack.callback(embedded.close)
            caller = caller.adding({"HMPD_PROGRESS": str(embedded.progress_path)})
        if _systemd_expects_this_pid(caller.environment):
            stack.pop_all()
            _hand_over(choice, caller, embedded)
        if embedded and options.at_once:
            embedded.load()
        adopt_orphans()
        for number in (signal.sigpending() & FATAL) - caller.ignored - caller.blocked:
            return Result(-int(number))  # as with a Ctrl-C while we were starting
        child, began_s = spawn(choice.words, caller, choice.shape.cpus)
        if not embedded:
            return Result(wait_for(child, lambda: None), time.perf_counter() - began_s)
        embedded.start(child, choice.words[0], choice.shape)
        result = Result(wait_for(child, embedded.stop), time.perf_counter() - began_s)
    return result._replace(managed=bool(embedded.daemon), importing=embedded.importing)


def _may_be_refused(learning: LearningSettings) -> bool:
    """Only the policy itself can judge these, and bad input must not let the command run."""
    return learning.policy not in ("cmac", "kernel") or bool(learning.options)


def _placeable(choice: Choice, machine: Machine) -> bool:
    """The daemon leaves alone a thread whose mask was narrowed, by a shape as by anyone."""
    allowed = frozenset(os.sched_getaffinity(0))
    classes = sum(bool(core.cpus & allowed) for core in machine.classes)
    return classes > 1 and choice.shape.cpus in (None, allowed)


def _systemd_expects_this_pid(environment: Mapping[str, str]) -> bool:
    """It takes notifications only from the process that it started, and passes sockets only to
    that. In a container the runtime stands between, and PID 1 has orphans to reap."""
    named = "NOTIFY_SOCKET" in environment or environment.get("LISTEN_PID") == str(os.getpid())
    return named and os.getpid() != 1


def _hand_over(choice: Choice, caller: Caller, embedded: EmbeddedDaemon | None) -> NoReturn:
    """Become the command, and leave the daemon to a grandchild, for which it will not wait."""
    pid, stat = os.getpid(), read_stat(os.getpid())
    if embedded and stat:
        sys.stderr.flush()
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            try:
                if not os.fork():
                    _close_inherited()
                    with closing(embedded):
                        embedded.start(pid, choice.words[0], choice.shape)
                        _await_end(pid, stat.start_ns)
            finally:
                os._exit(0)
    # The command has no parent of ours to hold the claim, so it keeps that limit.
    limits = {kind: limit for kind, limit in caller.limits.items() if kind != RLIMIT_LOCKS}
    become(choice.words, caller._replace(limits=limits), choice.shape.cpus)


def _close_inherited() -> None:
    """The command's sockets and pipes must close when it closes them."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):  # noqa: PTH208
        with suppress(OSError):  # the descriptor that listed the folder is closed by now
            if descriptor != sys.stderr.fileno() and os.get_inheritable(descriptor):
                os.dup2(null, descriptor)


def _await_end(pid: int, start_ns: int) -> None:
    """Other signals to the unit are meant for the command, and stay blocked."""
    while not signal.sigtimedwait({signal.SIGTERM, signal.SIGXCPU}, CHECK_S):
        stat = read_stat(pid)
        if not stat or stat.start_ns != start_ns or (stat.dead and stat.threads < 2):
            return
