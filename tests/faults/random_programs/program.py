"""A random program, whose threads fork, exec, set their own masks and exit, and note each step."""

import ctypes
import json
import os
import signal
import threading
import time
import traceback
from contextlib import suppress
from random import Random
from typing import NamedTuple

_PR_SET_CHILD_SUBREAPER = 36
_MAX_DEPTH = 3
_libc = ctypes.CDLL(None)


class Setting(NamedTuple):
    journal: int  # a descriptor that appends
    cpus: list[int]
    own_mask: list[int]  # what a thread's `taskset` chooses; never one of hmpd's
    sleepers: list[str]  # programs to exec, one of them with this program's name

    def note(self, event, **facts):
        os.write(self.journal, json.dumps({"event": event, **facts}).encode() + b"\n")


def spawn(function, *arguments):
    """Run a function in a child process."""
    if not (pid := os.fork()):
        try:
            function(*arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return pid


def adopt_orphans():
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


class Process:
    def __init__(self):
        self.pid = os.getpid()
        self.subreaper = False
        self.ending = threading.Lock()  # held by the one thread that calls exec


class Task:
    """One thread. `line` has the ids of those that it descends from, and its own."""

    def __init__(self, setting, seed, process, line=(), chose=False):
        self.setting, self.random, self.process = setting, Random(seed), process
        self.line, self.chose = [*line, threading.get_native_id()], chose

    def run(self):
        for _ in range(self.random.randint(1, 6) if len(self.line) > 1 else 8):
            time.sleep(0.3 if self.random.random() < 0.01 else self.random.uniform(0, 0.02))
            self.random.choices(*zip(*self._actions().items(), strict=True))[0]()
        self.random.choices((self.rest, self.exec, self.exit, self.end_thread), (4, 2, 2, 1))[0]()

    def _actions(self):
        actions = {self.taskset: 1, self.visit: 1, self.setsid: 1, self.reap: 2}
        actions |= {self.become_subreaper: 0.5, self.ignore_children: 0.5}
        if len(self.line) < _MAX_DEPTH:
            actions |= {self.fork: 2, self.thread: 3, self.orphan: 2}
        return actions

    def fork(self, then=lambda child: child.run()):
        seed, parent = self.random.random(), self.process.pid

        def begin():
            self.setting.note("fork", pid=os.getpid(), parent=parent)
            then(Task(self.setting, seed, Process(), self.line, self.chose))

        return spawn(begin)

    def thread(self):
        arguments = self.setting, self.random.random(), self.process, self.line, self.chose
        threading.Thread(target=lambda: Task(*arguments).run()).start()

    def orphan(self):
        """`sh -c 'sleep 20 &'`, or a daemon's double fork."""

        def leave(middle):
            if middle.random.random() < 0.3:
                middle.setsid()
            middle.fork()

        with suppress(ChildProcessError):
            os.waitpid(self.fork(leave), 0)

    def taskset(self):
        began = time.monotonic()
        os.sched_setaffinity(0, self.setting.own_mask)
        self.chose = True
        self.setting.note("taskset", tid=self.line[-1], began=began, ended=time.monotonic())

    def visit(self):
        """Save the mask, go to each CPU in turn, and write the mask back."""
        self.setting.note("visiting", tid=self.line[-1])
        began, saved = time.monotonic(), os.sched_getaffinity(0)
        for cpu in self.setting.cpus:
            os.sched_setaffinity(0, {cpu})
            time.sleep(self.random.uniform(0, 0.01))
        os.sched_setaffinity(0, saved)
        self.setting.note("visit", tid=self.line[-1], began=began, ended=time.monotonic())

    def setsid(self):
        with suppress(PermissionError):  # it leads a group already
            os.setsid()

    def reap(self):
        with suppress(ChildProcessError):
            os.waitpid(-1, os.WNOHANG)

    def become_subreaper(self):
        self.process.subreaper = True
        adopt_orphans()

    def ignore_children(self):
        _libc.signal(signal.SIGCHLD, ctypes.c_void_p(signal.SIG_IGN))  # from any thread

    def rest(self):
        self.setting.note("rest", tid=self.line[-1], line=self.line, chose=self.chose)
        time.sleep(3600)

    def exec(self):
        self.process.ending.acquire()
        self.setting.note("exec", tid=self.process.pid, line=self.line, chose=self.chose)
        os.execv(self.random.choice(self.setting.sleepers), ["sleep", "3600"])

    def exit(self):
        """A subreaper stays, so that /proc still shows at the end who adopted whom."""
        self.rest() if self.process.subreaper else os._exit(0)

    def end_thread(self):
        """A leader that does this stays as a zombie until the other threads end."""
        self.rest() if self.process.subreaper else _libc.pthread_exit(None)
