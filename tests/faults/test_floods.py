"""A local user floods the sockets of a real daemon, which must go on working and stay small."""

import sys

import psutil
import pytest

from benchmarks.cost.race import peak_bytes
from tests.support.puppet import ALL, BIG, mask, needs_two_cpus, until
from tests.support.service import site  # noqa: F401

pytestmark = [pytest.mark.real, needs_two_cpus]

FLOOD = """
import collections, contextlib, itertools, os, socket, sys

def datagram(data):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as out:
        for _ in range(20):
            out.sendto(data, sys.argv[1] + "/progress")

def connection(data):
    out = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    out.connect(sys.argv[1] + "/status")
    open_ones.append(out)
    out.send(data)

open_ones = collections.deque(maxlen=500)
for n in itertools.count():
    with contextlib.suppress(OSError):
        eval(sys.argv[2])
"""
# What the flooder does over and over, and the MiB by which that may swell the daemon. ZeroMQ keeps
# a buffer for each connection that arrives during an interval, and the flooder holds 500.
FLOODS = {
    "noise": ("datagram(os.urandom(n % 5000))", 4),
    "reports about others": ("datagram(b'%d %d' % (n % 40000, n))", 4),
    "wild reports": ("datagram(b'%d %de%d' % (os.getpid(), n, n % 25))", 4),
    "endless requests": ("connection(b'x' * 100_000)", 64),
    "unread answers": ("""connection(b'{"protocol": 1, "command": "status"}\\n')""", 64),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_neither_stalls_the_daemon_nor_swells_it(site, flood):  # noqa: F811
    action, most_mib = FLOODS[flood]
    site.config.write_text('rule = [{ program = "worker", place = "big" }]')
    worker = site.puppet()
    worker.do("rename(b'worker')")
    daemon = site.start(worker)
    until(lambda: mask(worker.pid) == BIG)
    before = peak_bytes(daemon.pid)
    flooder = site.spawn(sys.executable, "-IS", "-c", FLOOD, site.runtime, action)
    until(lambda: sum(psutil.Process(flooder.pid).cpu_times()[:2]) > 0.5)
    heir = worker.number("child()")
    until(lambda: mask(heir) == ALL)
    site.ask("pause")
    assert mask(worker.pid) == ALL and flooder.poll() is None
    assert peak_bytes(daemon.pid) - before < most_mib << 20
