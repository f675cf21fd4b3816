"""One world for each backend: two classes of one CPU, and busy processes that a test can start."""

import os
import time

import pytest

from hmpd.linux.backend import LinuxBackend
from hmpd_sim import Simulator
from tests.support import scripted_process
from tests.support.scenarios import scenario

SIMULATED_LIFE_S = 100


class Simulated:
    def start(self, count, narrowed=False, mortal=False):
        """Start busy processes, and a backend that watches them. Returns their ids."""
        process = {"program": "keen", "copies": count}
        process |= {"cpus": "0"} if narrowed else {}
        process |= {"stop_s": SIMULATED_LIFE_S} if mortal else {}
        self.backend = Simulator(scenario(process, duration_s=1000))
        return [thread.tid for thread in self.backend.threads]

    def sample(self):
        return self.backend.sample()

    def mask(self, tid):
        return next(thread.mask for thread in self.backend.threads if thread.tid == tid)

    def kill(self, tid):
        while self.backend.time_s < SIMULATED_LIFE_S - 1:
            self.backend.sample()

    def close(self):
        self.backend.close()


class Real:
    def __init__(self, folder):
        self.folder, self.programs, self.backend = folder, {}, None

    def start(self, count, narrowed=False, mortal=False):
        for _ in range(count):
            started = scripted_process.ScriptedProcess()
            self.programs[started.pid] = started
            if narrowed:
                os.sched_setaffinity(started.pid, scripted_process.LITTLE)
        self.backend = LinuxBackend(
            scripted_process.two_classes(), self.folder, list(self.programs)
        )
        return list(self.programs)

    def sample(self):
        time.sleep(0.15)
        return self.backend.sample()

    mask = staticmethod(scripted_process.mask)

    def kill(self, tid):
        self.programs.pop(tid).end()

    def close(self):
        try:
            if self.backend:
                self.backend.close()
        finally:
            for started in self.programs.values():
                started.end()


@pytest.fixture(
    params=[
        "simulator",
        pytest.param("linux", marks=[pytest.mark.real, scripted_process.needs_two_cpus]),
    ]
)
def world(request, tmp_path):
    made = Simulated() if request.param == "simulator" else Real(tmp_path)
    yield made
    made.close()
