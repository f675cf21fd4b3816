"""When `cmac` steps in on real processes, and with what masks."""

import os
import time
from contextlib import closing

import pytest

from hmpd.config import CounterSettings, DaemonSettings, Settings
from hmpd.core.loop import Loop
from hmpd.cpulist import format_cpus
from hmpd.linux.backend import LinuxBackend
from hmpd.policy import make_policy
from hmpd.policy.cmac.place.reasons import Why
from tests.support.scripted_process import ALL, mask, needs_two_cpus, real_cgroup, until

pytestmark = [pytest.mark.real, needs_two_cpus]

BIG, LITTLE = (frozenset(sorted(ALL)[first::2]) for first in (1, 0))
SETTINGS = Settings(
    daemon=DaemonSettings(classes=f"{format_cpus(BIG)}/{format_cpus(LITTLE)}"),
    counters=CounterSettings(source="none"),
)


class Watcher:
    """The loop on one process, which it keeps finding on a little CPU beside idle big ones."""

    def __init__(self, folder, pid):
        self.pid, self.backend = pid, LinuxBackend(SETTINGS, folder, [pid])
        self.loop = Loop(make_policy(self.backend.machine, SETTINGS))
        self.close = self.backend.close

    def step(self):
        os.sched_setaffinity(self.pid, LITTLE)
        time.sleep(0.1)
        os.sched_setaffinity(self.pid, ALL)
        sample = self.backend.sample()._replace(busy_ns=None)  # hide whatever else is running
        masks = self.loop.step(sample).masks
        self.backend.apply(masks)
        assert not self.loop.fault
        return masks

    def passes_over(self, why):
        return not self.step() and self.loop.policy.explain(self.pid).why == why.value


def test_it_waits_until_a_thread_has_been_busy_and_then_pins_to_a_whole_class(start, tmp_path):
    with closing(Watcher(tmp_path, pid := start().pid)) as watcher:
        assert not watcher.step()
        assert until(watcher.step) == {pid: BIG} == {pid: mask(pid)}


def test_a_launcher_is_passed_over(start, tmp_path):
    program = start()
    with closing(Watcher(tmp_path, program.pid)) as watcher:
        until(lambda: program.do("os.system('true')") and watcher.passes_over(Why.LAUNCHER))


def test_a_thread_that_a_quota_holds_back_is_passed_over(start, tmp_path):
    with real_cgroup("cpu", program := start()) as write:
        write("cpu.cfs_quota_us", 5000) or write("cpu.max", 5000)
        with closing(Watcher(tmp_path, program.pid)) as watcher:
            until(lambda: watcher.passes_over(Why.QUOTA))
