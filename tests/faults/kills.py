"""kill -9 of the real daemon at random moments, under real workers that fork and exit."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from random import Random

import psutil

from hmpd.files.store import ModelStore
from hmpd.linux.topology import read_topology
from hmpd.policy import make_policy
from tests.support.scripted_process import (
    ALL,
    BIG,
    CLASSES,
    ScriptedProcess,
    mask,
    two_classes,
    until,
)

HMPD = (sys.executable, "-m", "hmpd")

# The workers keep renaming themselves, so these rules keep moving and releasing them.
CONFIG = """
daemon = { interval = 0.05, save_interval = 1, cpu_budget = 1 }
rule = [{ thread = "up", place = "big" }, { thread = "down", place = "little" }]
"""

WORKERS = """
import ctypes, os, random, signal, threading, time

signal.signal(signal.SIGCHLD, signal.SIG_IGN)
rename = ctypes.CDLL(None).prctl

def linger():
    time.sleep(random.uniform(0, 2))

def child(orphan):
    if not os.fork():
        random.seed()
        if not (orphan and os.fork()):
            linger()
        os._exit(0)

def work():
    while True:
        rename(15, random.choice([b"up", b"down", b"free"]))
        busy_until = time.monotonic() + 0.03  # or the daemon has no reason to look at it
        while time.monotonic() < busy_until:
            pass
        time.sleep(random.uniform(0, 0.1))
        if random.random() < 0.3:
            threading.Thread(target=linger).start()
        else:
            child(orphan=random.random() < 0.5)

threading.Thread(target=work).start()
work()
"""


def narrowed(session):
    """The threads in a session that lack some CPU."""
    found = []
    for process in psutil.process_iter():
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getsid(process.pid) == session:
                for thread in process.threads():
                    # A zombie keeps its mask, but will never run.
                    if mask(thread.id) != ALL and psutil.Process(thread.id).status() != "zombie":
                        found.append(thread.id)
    return found


def kill_repeatedly(folder, rounds):
    """Returns how many masks each kill left for `restore` to undo."""
    (folder / "hmpd.toml").write_text(CONFIG)
    state, runtime = folder / "state", ("--runtime-dir", folder / "run")
    machine = read_topology(classes=CLASSES).machine
    with ExitStack() as stack:
        command = [sys.executable, "-IS", "-W", "ignore", "-c", WORKERS]
        workers = stack.enter_context(subprocess.Popen(command, start_new_session=True))
        stack.callback(os.killpg, workers.pid, signal.SIGKILL)
        run = [*HMPD, "run", "--pid", str(workers.pid), "--classes", CLASSES, *runtime]
        run += ["--config", folder / "hmpd.toml", "--state-dir", state]

        def first_model_saved():  # a short run on a loaded machine may see no thread
            subprocess.run([*run, "--duration", "0.5"], check=True, capture_output=True)
            return ModelStore(state).load(make_policy(machine, two_classes()))

        until(first_model_saved, seconds=60)
        left = []
        for number in rounds:
            with ExitStack() as round_stack:
                with subprocess.Popen(run, stderr=subprocess.DEVNULL) as daemon:
                    try:
                        until(lambda: narrowed(workers.pid))
                        round_stack.callback(
                            (bystander := ScriptedProcess("taskset", "-c", *BIG)).end
                        )
                        bystander.nap()
                        time.sleep(Random(number).uniform(0, 1.2))
                    finally:
                        daemon.kill()
                left.append(len(narrowed(workers.pid)))
                subprocess.run([*HMPD, "restore", *runtime], check=True, capture_output=True)
                assert not narrowed(workers.pid), f"round {number}: a mask was left"
                assert mask(bystander.pid) == BIG, f"round {number}: a user's mask was undone"
                policy = make_policy(machine, two_classes())
                assert ModelStore(state).load(policy), f"round {number}: the model does not open"
    return left
