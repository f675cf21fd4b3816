import os
import pty

import pytest

from tests.support.scripted_process import needs_two_cpus
from tests.support.service import HMPD

pytestmark = [pytest.mark.real, needs_two_cpus]


def test_top_shows_threads_in_a_terminal_outlives_the_daemon_and_quits(sandbox):
    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(keyboard, 4096)
        return seen

    worker = sandbox.program()
    worker.do(r"rename(b'a\x1b]0;b')")
    daemon = sandbox.start(worker, interval=0.2)
    sandbox.thread(worker.pid)
    keyboard, terminal = pty.openpty()
    environment = os.environ | {"TERM": "vt100", "LINES": "24", "COLUMNS": "80"}
    words = (*HMPD, "top", "--runtime-dir", sandbox.runtime)
    top = sandbox.spawn(*words, stdin=terminal, stdout=terminal, env=environment)
    os.close(terminal)
    assert rb"a\x1b]0;b" in read_until(b"q quits")
    os.write(keyboard, b"s/absent\n")
    read_until(b"absent'")
    os.write(keyboard, b"t/\n")
    read_until(b"SPEEDUP")
    daemon.terminate()
    read_until(b"Waiting")
    os.write(keyboard, b"q")
    assert top.wait() == 0
    os.close(keyboard)
