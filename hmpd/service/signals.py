"""Turns every signal that would end the daemon into a stop that releases its threads."""

import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar


def _named(names: str) -> frozenset[int]:
    return frozenset(signal.Signals[f"SIG{name}"] for name in names.split())


# Python ignores PIPE and XFSZ, and sees a failed write instead.
FATAL = frozenset(signal.valid_signals()) - _named(
    "KILL STOP TSTP TTIN TTOU CONT CHLD URG WINCH PIPE XFSZ"
)
"""Every signal that can be caught, and that ends a process which does not."""

CRASHES = _named("ABRT BUS FPE ILL SEGV SYS TRAP")
"""These must be blocked and waited for. A handler would return to a real fault for ever, whereas
the kernel still kills a process that faults with the signal blocked."""

CRASH_GRACE_S = 5.0  # systemd's watchdog sends SIGABRT to a loop that may never answer
_UNUSED = _named("USR1 USR2 ALRM")


class Stoppable(Protocol):
    def stop(self) -> None: ...

    def request_reload(self) -> None: ...


D = TypeVar("D", bound=Stoppable)


def run_with_signals(
    make_daemon: Callable[[], AbstractContextManager[D]], run: Callable[[D], None]
) -> None:
    """After one of `CRASHES` the process dies of it, so that its supervisor sees a failure."""
    # The daemon's threads inherit this, and a signal that comes during the start waits.
    signal.pthread_sigmask(signal.SIG_BLOCK, FATAL)
    crashes: list[int] = []
    with make_daemon() as daemon:
        for number in FATAL - CRASHES:
            signal.signal(number, signal.SIG_IGN if number in _UNUSED else lambda *_: daemon.stop())
        signal.signal(signal.SIGHUP, lambda *_: daemon.request_reload())
        threading.Thread(target=_await_crash, args=(daemon, crashes), daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, FATAL - CRASHES)
        run(daemon)
    if crashes:
        _die_of(crashes[0])


def _await_crash(daemon: Stoppable, crashes: list[int]) -> None:
    crashes.append(signal.sigwait(CRASHES))
    daemon.stop()
    threading.Event().wait(CRASH_GRACE_S)
    _die_of(crashes[0])


def _die_of(number: int) -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)
