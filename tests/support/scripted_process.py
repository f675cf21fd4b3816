"""Real processes that spin, nap, fork and start threads when a test tells them to."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hmpd.config import CounterSettings, DaemonSettings, Settings

ALL = frozenset(os.sched_getaffinity(0))
BIG, LITTLE = frozenset({max(ALL)}), frozenset({min(ALL)})
CLASSES = f"{max(ALL)}/{min(ALL)}"
NOBODY = 65534

needs_two_cpus = pytest.mark.skipif(
    len(ALL) < 2 or len(ALL) != os.cpu_count(), reason="needs two CPUs, and an unrestricted mask"
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

# Each line of input is an expression for the main thread, which answers with its value.
_SCRIPT = """
import ctypes, os, select, sys, threading, time

def rename(name):
    ctypes.CDLL(None).prctl(15, name)

def idle():
    time.sleep(600)
    os._exit(0)

def spin():
    while True:
        pass

def thread(work=idle):
    started = threading.Thread(target=work, daemon=True)
    started.start()
    return started.native_id

def child(work=idle):
    return os.fork() or work()

def orphan(work=idle):
    reader, writer = os.pipe()
    if not (middle := os.fork()):
        os.write(writer, b"%d" % child(work))
        os._exit(0)
    os.waitpid(middle, 0)
    return int(os.read(reader, 16))

busy = True
while True:
    if select.select([0], [], [], 0 if busy else None)[0]:
        print(eval(input()), flush=True)
"""


class ScriptedProcess:
    """A process whose main thread is busy until told otherwise."""

    def __init__(self, *prefix, **options):
        command = [*map(str, prefix), sys.executable, "-IS", "-c", _SCRIPT]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(
            command, text=True, start_new_session=True, **pipes, **options
        )
        self.pid = self.number("os.getpid()")

    def do(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return self.process.stdout.readline().strip()

    def number(self, expression):
        return int(self.do(expression))

    def nap(self):
        self.do("globals().update(busy=False)")

    def end(self):
        if not self.process.stdout.closed:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


def mask(tid):
    return frozenset(os.sched_getaffinity(tid))


def two_classes(**daemon):
    daemon = DaemonSettings(classes=CLASSES, **daemon)
    return Settings(daemon=daemon, counters=CounterSettings(source="none"))


def until(condition, seconds=30):
    """Poll for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def seen(backend, tid, condition=lambda thread: True):
    """Sample until a thread is listed and meets a condition."""

    def find():
        return [t for t in backend.sample().threads if t.tid == tid and condition(t)]

    return until(find)[0]


@contextmanager
def real_cgroup(controller, program):
    """Put a process in a new cgroup. Gives a function that writes a file there, if it exists."""
    top = Path("/sys/fs/cgroup")
    folder = (top / controller if (top / controller).is_dir() else top) / f"hmpd-test-{program.pid}"

    def write(name, value):
        return (folder / name).exists() and (folder / name).write_text(str(value))

    try:
        folder.mkdir()
    except OSError as error:
        pytest.skip(f"cannot make a cgroup here: {error.strerror}")
    try:
        if not any((folder / f"{controller}.{key}").exists() for key in ("cpus", "shares", "max")):
            pytest.skip(f"the {controller} controller is not enabled here")
        write("cpuset.mems", 0)
        write("cpuset.cpus", ",".join(map(str, ALL)))
        write("cgroup.procs", program.pid)
        yield write
    finally:
        program.end()
        folder.rmdir()
