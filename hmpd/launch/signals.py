"""Passes signals on to the command, unless they have reached it already.

Nothing tells a process whether a signal was for it alone, or for its whole process group or cgroup,
as from a terminal, `timeout` or systemd. So a third process sleeps beside hmpd and the command,
with every signal blocked: what is pending there was sent to all.
"""

import os
import resource
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hmpd.launch.process import CATCHABLE
from hmpd.service.signals import FATAL

WATCHED = FATAL | {signal.SIGCHLD, signal.SIGWINCH, signal.SIGPIPE, signal.SIGXFSZ}
SWEEP_S = 0.02  # for a sender that goes through a cgroup's processes one at a time
_SI_KERNEL = 0x80


def block_signals() -> None:
    """Call it before any thread starts, so that all inherit this."""
    signal.pthread_sigmask(signal.SIG_BLOCK, WATCHED)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, statuses are thrown away


def wait_for(child: int, out_of_cpu_time: Callable[[], None]) -> int:
    """The command's exit status, or minus the signal that killed it if we were sent that too."""
    received, bystander = set(), _Bystander()
    try:
        while True:
            first = signal.sigwaitinfo(WATCHED)
            arrived = [first]
            if first.si_signo != signal.SIGCHLD:
                time.sleep(SWEEP_S)
                # In this order a race can repeat a signal, but never lose one.
                sent_to_all = bystander.pending()
                arrived += iter(lambda: signal.sigtimedwait(WATCHED, 0), None)
                bystander.renew()
            for info in arrived:
                if info.si_signo == signal.SIGXCPU and info.si_code == _SI_KERNEL:
                    out_of_cpu_time()  # the limit is our own, and SIGKILL would follow
                elif info.si_signo != signal.SIGCHLD:
                    received.add(info.si_signo)
                    _pass_on(info, child, info.si_signo in sent_to_all)
            if (status := _reap(child, bystander)) is not None:
                return status if status >= 0 or -status in received else 128 - status
    finally:
        bystander.end()


def die_of(number: int) -> None:
    """End as the command did, so that a shell's loop stops at Ctrl-C."""
    # Hmpd's core dump would overwrite the command's.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)


def _pass_on(info: signal.struct_siginfo, child: int, sent_to_all: bool) -> None:
    with suppress(OSError):  # the command has made itself another user's
        has_it = sent_to_all and os.getpgid(child) == os.getpgrp()
        if not has_it and info.si_pid not in (child, os.getpid()):
            os.kill(child, info.si_signo)


def _reap(child: int, bystander: "_Bystander") -> int | None:
    """Collect all that have ended, adopted orphans too. The child's status, if it is one."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
        if ended[0] == bystander.pid:
            bystander.pid = None
    return None


class _Bystander:
    """`cat`, reading a pipe, so that it ends when we do. A fork of hmpd would be hit by
    `pkill hmpd`, and that signal would seem to have reached the command."""

    def __init__(self) -> None:
        self._reader, self._writer = os.pipe()
        self.pid: int | None = None
        self.renew()

    def pending(self) -> set[int]:
        with suppress(OSError):
            status = Path(f"/proc/{self.pid}/status").read_bytes()
            bits = int(status.partition(b"\nShdPnd:")[2].split()[0], 16)
            return {number for number in CATCHABLE if bits >> number - 1 & 1}
        return set()

    def renew(self) -> None:
        """A pending signal cannot be cleared from outside."""
        self._kill()
        streams = [(os.POSIX_SPAWN_DUP2, self._reader, stream) for stream in range(3)]
        with suppress(OSError):  # without it, every signal is passed on
            self.pid = os.posix_spawn(
                "/bin/cat", ["cat"], {}, file_actions=streams, setsigmask=CATCHABLE
            )

    def end(self) -> None:
        self._kill()
        os.close(self._reader)
        os.close(self._writer)

    def _kill(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        self.pid = None
