import socket
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest

from hmpd.config import Rule, Settings
from hmpd.launch import standby
from hmpd.launch.descendants import Descendants
from hmpd.service.api.sockets import Sockets

LOOKS = 100


@pytest.fixture
def sockets(tmp_path):
    with closing(Sockets(tmp_path)) as bound:
        yield bound


@pytest.mark.parametrize(
    ("command_cpus", "machine_cpus", "rules", "loaded_at_s"),
    [
        (0.01, 4, (), None),  # it sleeps
        (0.01, 4, (Rule(program="x"),), None),
        (1, 1, (), 1),  # another CPU can do the loading
        (4, 4, (), 7),  # loading takes 0.5 s, which is a fiftieth of 25 s
        (4, 4, (Rule(program="x"),), 0.1),
    ],
)
def test_the_daemon_is_loaded_once_the_command_is_busy_and_will_not_feel_it(
    monkeypatch, sockets, command_cpus, machine_cpus, rules, loaded_at_s
):
    """On four CPUs, after a start-up of 0.1 s."""
    now, looks = 0.0, count()
    clock = SimpleNamespace(monotonic=lambda: now, process_time=lambda: 0.1)

    def sleep(self, timeout_s, reports):
        nonlocal now
        now += timeout_s + 1e-9
        return {self._wake_fd} if next(looks) == LOOKS else set()

    monkeypatch.setattr(standby, "time", clock)
    monkeypatch.setattr(standby.os, "sched_getaffinity", lambda _: set(range(4)))
    monkeypatch.setattr(standby, "busy_s", lambda _: machine_cpus * now)
    monkeypatch.setattr(standby.Standby, "_poll", sleep)
    member = lambda: SimpleNamespace(cpu_ns=command_cpus * now * 1e9)  # noqa: E731
    monkeypatch.setattr(Descendants, "members", lambda _: {1: member()})
    loaded = standby.Standby(Settings(rule=rules), sockets, placeable=True).wait()
    assert (now if loaded else None) == pytest.approx(loaded_at_s)


def test_a_progress_report_loads_it_and_is_left_for_it(sockets):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"1 1", str(sockets.progress.path))
    for _ in range(2):
        assert standby.Standby(Settings(), sockets, placeable=True).wait()
