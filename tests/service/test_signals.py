import signal
import subprocess
import sys

import pytest

from hmpd.service.signals import CRASHES, FATAL
from tests.support.scripted_process import ALL, BIG, mask, needs_two_cpus, until

# For each signal, a stand-in for the daemon sends it to itself and says what it was asked to do.
EVERY_SIGNAL = """
import contextlib, ctypes, os, resource, signal, sys, time
from hmpd.service import signals

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

class Daemon(contextlib.AbstractContextManager):
    asked = None
    def stop(self): self.asked = "stop"
    def request_reload(self): self.asked = "reload"
    def __exit__(self, *_): print(self.asked, end=" ", flush=True)

def signalled(daemon):
    os.kill(os.getpid(), number)
    while not daemon.asked and signal.getsignal(number) != signal.SIG_IGN:
        time.sleep(0.001)

def hung(daemon):
    signals.CRASH_GRACE_S = 0
    os.kill(os.getpid(), number)
    time.sleep(600)

def faulting(daemon):
    ctypes.string_at(0)

for number in map(int, sys.argv[2:]):
    if not os.fork():
        signals.run_with_signals(Daemon, globals()[sys.argv[1]])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def outcomes(behaviour, *numbers):
    command = sys.executable, "-c", EVERY_SIGNAL, behaviour, *(str(int(n)) for n in numbers)
    return subprocess.check_output(command, text=True, timeout=60).splitlines()


def test_no_signal_that_can_be_caught_ends_the_daemon_before_it_has_closed():
    expected = (
        dict.fromkeys(FATAL, "stop 0")
        | {number: f"stop {-number}" for number in CRASHES}
        | dict.fromkeys((signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM), "None 0")
        | {signal.SIGHUP: "reload 0"}
    )
    assert {signal.SIGXCPU, signal.SIGPWR, signal.SIGVTALRM, signal.SIGRTMAX} < FATAL
    assert dict(zip(expected, outcomes("signalled", *expected), strict=True)) == expected


@pytest.mark.parametrize(
    ("how", "number"), [("hung", signal.SIGABRT), ("faulting", signal.SIGSEGV)]
)
def test_a_daemon_that_cannot_stop_still_dies(how, number):
    assert outcomes(how, number) == [str(-number)]


@pytest.mark.real
@needs_two_cpus
def test_a_real_time_signal_releases_the_threads(sandbox):
    sandbox.config.write_text('rule = [{ program = "*", place = "big" }]')
    daemon = sandbox.start(worker := sandbox.program())
    until(lambda: mask(worker.pid) == BIG)
    daemon.send_signal(signal.SIGRTMIN + 3)
    assert (daemon.wait(), mask(worker.pid)) == (0, ALL)
