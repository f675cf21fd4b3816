import fcntl
import logging
import os
import signal
import threading

import pytest

from hmpd.service.log_handler import MAX_BACKLOG, BackgroundHandler
from tests.support.scripted_process import ALL, BIG, mask, needs_two_cpus, until
from tests.support.service import HMPD


def test_lines_past_the_backlog_are_dropped_and_counted():
    reading, lines = threading.Event(), []
    handler = BackgroundHandler(lambda record: reading.wait() and lines.append(record.getMessage()))
    for number in range(MAX_BACKLOG + 7):
        handler.handle(logging.makeLogRecord({"msg": str(number)}))
    reading.set()
    until(lambda: len(lines) > MAX_BACKLOG)
    dropped = "log lines dropped because nothing was reading them: 7"
    assert lines == [*map(str, range(MAX_BACKLOG)), dropped]


@pytest.mark.real
@needs_two_cpus
def test_a_full_pipe_holds_up_neither_the_loop_nor_the_stop(sandbox):
    sandbox.config.write_text('rule = [{ program = "*", place = "big" }]')
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"), os.fdopen(writer, "wb", buffering=0) as full:
        full.write(b"x" * fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ))
        daemon = sandbox.spawn(*HMPD, *sandbox.run_words(worker := sandbox.program()), stderr=full)
        until(lambda: mask(worker.pid) == BIG)
        daemon.send_signal(signal.SIGTERM)
        assert (daemon.wait(30), mask(worker.pid)) == (0, ALL)
