"""Runs a command as if hmpd were not there, with a daemon beside it.

The main thread only passes signals on and waits. The daemon has a thread of its own, so that
nothing which befalls it can reach the command.
"""

import ctypes
import errno
import logging
import os
import resource
import shutil
import signal
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hmpd.errors import HmpdError
from hmpd.service.daemon import Daemon
from hmpd.text import printable

log = logging.getLogger(__name__)

PASSED_ON = frozenset(
    signal.Signals[f"SIG{name}"]
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH")
)
_ENDING = PASSED_ON - {signal.SIGWINCH}
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_PR_SET_CHILD_SUBREAPER = 36
_SI_KERNEL = 0x80


class CommandNotFoundError(HmpdError):
    status = 127


class CommandNotRunnableError(HmpdError):
    status = 126


def supervise(command: Sequence[str], make_daemon: Callable[[], Daemon]) -> int:
    """The command's exit status, or minus the signal that we passed on and that killed it."""
    watched = PASSED_ON | {signal.SIGCHLD}
    for number in watched:
        # A thread that a library has already started does not block these, and must survive them.
        if number == signal.SIGCHLD or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    inherited_mask = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans stay in our tree
    daemon = make_daemon()
    try:
        for number in signal.sigpending() & _ENDING:  # as with a Ctrl-C while we were starting
            if signal.getsignal(number) != signal.SIG_IGN:
                daemon.close()
                return -int(number)
        progress = {b"HMPD_PROGRESS": os.fsencode(daemon.progress_path.absolute())}
        child = _spawn(command, _environment() | progress, inherited_mask)
    except BaseException:
        daemon.close()
        raise
    thread = threading.Thread(target=_manage, args=(daemon,), name="hmpd")
    thread.start()
    try:
        return _wait(child, watched)
    finally:
        daemon.stop()
        thread.join()


def die_of(number: int) -> None:
    """End as the command did, so that a shell's loop stops at Ctrl-C."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would overwrite the command's
    signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)


def _manage(daemon: Daemon) -> None:
    try:
        with daemon:
            daemon.run()
    except Exception as error:
        log.error("failed, and the command goes on without it: %s", printable(repr(error)))


def _environment() -> dict[bytes, bytes]:
    """As we were given it: Python sets LC_CTYPE in its own when the locale is C."""
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    pairs = (entry.partition(b"=") for entry in entries)
    return {name: value for name, equals, value in pairs if name and equals}


def _spawn(command: Sequence[str], environment: Mapping[bytes, bytes], mask: Iterable[int]) -> int:
    name = command[0]
    try:
        return os.posix_spawnp(
            name, list(command), environment, setsigmask=mask, setsigdef=_IGNORED_BY_PYTHON
        )
    except (FileNotFoundError, ValueError):
        raise CommandNotFoundError(f"{name}: command not found") from None
    except OSError as error:
        if error.errno == errno.ENOEXEC and (script := shutil.which(name)):  # as execvp does
            return _spawn(["/bin/sh", script, *command[1:]], environment, mask)
        raise CommandNotRunnableError(f"{name}: {error.strerror}") from None


def _wait(child: int, watched: frozenset[int]) -> int:
    received = set()
    while True:
        info = signal.sigwaitinfo(watched)
        if info.si_signo != signal.SIGCHLD:
            received.add(info.si_signo)
            with suppress(OSError):  # the command has made itself another user's
                if not _has_it_already(child, info):
                    os.kill(child, info.si_signo)
        elif (status := _reap(child)) is not None:
            return status if status >= 0 or -status in received else 128 - status


def _has_it_already(child: int, info: signal.struct_siginfo) -> bool:
    """A terminal signals its whole foreground group, but tells only the leader of a hang-up."""
    if info.si_code != _SI_KERNEL:
        return info.si_pid == child
    if info.si_signo == signal.SIGALRM or (
        info.si_signo == signal.SIGHUP and os.getsid(0) == os.getpid()
    ):
        return False
    return os.getpgid(child) == os.getpgrp()


def _reap(child: int) -> int | None:
    """Collect all that have ended, adopted orphans too. The child's status, if it is one."""
    while (ended := os.waitpid(-1, os.WNOHANG))[0]:
        if ended[0] == child:
            return os.waitstatus_to_exitcode(ended[1])
    return None
