"""When `cmac` steps in on real processes, and with what masks."""

import time
from contextlib import ExitStack, closing

import pytest

from hmpd.config import CounterSettings, DaemonSettings, Settings
from hmpd.core.loop import Loop
from hmpd.cpulist import format_cpus
from hmpd.linux.backend import LinuxBackend
from hmpd.policy import make_policy
from hmpd.policy.cmac.explanation import Why
from tests.support.puppet import ALL, mask, needs_two_cpus, real_cgroup, until

pytestmark = [pytest.mark.real, needs_two_cpus]

HALVES = [frozenset(sorted(ALL)[start::2]) for start in (1, 0)]
SETTINGS = Settings(
    daemon=DaemonSettings(classes="/".join(map(format_cpus, HALVES))),
    counters=CounterSettings(source="none"),
)


class Watcher:
    """The loop on some processes, which all report steady progress."""

    def __init__(self, folder, pids):
        self.backend = LinuxBackend(SETTINGS, folder, pids, lambda: dict.fromkeys(pids, 1.0))
        self.loop = Loop(make_policy(self.backend.machine, SETTINGS))
        self.close = self.backend.close

    def step(self):
        time.sleep(0.1)
        masks = self.loop.step(self.backend.sample()).masks
        self.backend.apply(masks)
        assert not self.loop.fault
        return masks

    def says(self, tid, why):
        """Take a step, after which a thread that is passed over for this reason has no mask."""
        self.step()
        said = self.loop.policy.explain(tid).why == why.value
        assert not said or mask(tid) == ALL
        return said


@pytest.fixture
def watch(tmp_path, start):
    with ExitStack() as stack:
        yield lambda *puppets: stack.enter_context(
            closing(Watcher(tmp_path, [puppet.pid for puppet in puppets]))
        )


def test_it_waits_until_threads_have_been_busy_and_then_pins_to_whole_classes(start, watch):
    watcher = watch(*(start() for _ in ALL))
    assert not watcher.step()
    for tid, cpus in until(watcher.step).items():
        assert cpus in HALVES and mask(tid) == cpus


def test_a_launcher_is_passed_over(start, watch):
    watcher = watch(puppet := start())
    until(lambda: puppet.do("os.system('true')") and watcher.says(puppet.pid, Why.LAUNCHER))


def test_a_thread_that_a_quota_holds_back_is_passed_over(start, watch):
    with real_cgroup("cpu", puppet := start()) as write:
        write("cpu.cfs_quota_us", 5000) or write("cpu.max", 5000)
        watcher = watch(puppet)
        until(lambda: watcher.says(puppet.pid, Why.QUOTA))
