"""The daemon under a stand-in for systemd."""

import logging
import os
import signal
import socket

import pytest

from hmpd.service.log_handler import log_in_background
from tests.support.scripted_process import needs_two_cpus
from tests.support.service import PLACES_NOTHING

pytest.importorskip("systemd.daemon", reason="needs systemd-python")


@pytest.mark.real
@needs_two_cpus
def test_readiness_reload_and_a_watchdog_that_stops_with_the_loop(sandbox):
    def hear(start):
        heard = [manager.recv(4096).decode()]
        while not heard[-1].startswith(start):
            heard.append(manager.recv(4096).decode())
        return heard

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(address := str(sandbox.folder / "notify"))
        manager.settimeout(30)
        daemon = sandbox.start(
            sandbox.program(), interval=60, NOTIFY_SOCKET=address, WATCHDOG_USEC="300000"
        )
        assert hear("READY=1")[0].startswith("STATUS=Active")
        for _ in range(3):  # though no interval has passed
            hear("WATCHDOG=1")

        sandbox.config.unlink()
        os.mkfifo(sandbox.config)  # reading it hangs the loop
        daemon.send_signal(signal.SIGHUP)
        assert "MONOTONIC_USEC=" in hear("RELOADING=1")[-1]
        manager.settimeout(0.4)
        with pytest.raises(TimeoutError):
            manager.recv(4096)

        manager.settimeout(30)
        sandbox.config.write_text(PLACES_NOTHING + "nonsense")
        assert "reload failed" in hear("READY=1")[0]
        daemon.terminate()
        hear("STOPPING=1")
        assert daemon.wait() == 0


def test_the_journal_gets_fields_only_if_it_is_standard_error(monkeypatch, capfd):
    from systemd import journal

    sent, stream = [], os.fstat(2)

    def send(message, /, **fields):
        sent.append((message, fields["HMPD_TID"], fields["SYSLOG_IDENTIFIER"]))

    monkeypatch.setattr(journal.JournalHandler.__init__, "__defaults__", (logging.NOTSET, send))
    for name in "1:2", f"{stream.st_dev}:{stream.st_ino}":
        monkeypatch.setattr(logging, "root", root := logging.RootLogger(logging.INFO))
        monkeypatch.setenv("JOURNAL_STREAM", name)
        log_in_background(journal=True)
        root.info("moved", extra={"HMPD_TID": "7"})
        root.handlers[0].flush()
    assert (capfd.readouterr().err, sent) == ("hmpd: moved\n", [("moved", "7", "hmpd")])
