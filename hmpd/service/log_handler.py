"""Writes the log from a thread of its own, so that a reader who stalls cannot stall the loop.

Making standard error non-blocking would do the same to every process that shares it.
"""

import logging
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

MAX_BACKLOG = 256  # lines
PATIENCE_S = 0.05  # for one line, unless earlier ones are still waiting
EXIT_PATIENCE_S = 1.0


class BackgroundHandler(logging.Handler):
    """While the reader keeps up, a line is out when the call returns, as with any handler."""

    def __init__(self, write: Callable[[logging.LogRecord], object]) -> None:
        super().__init__()
        self._write = write
        self._backlog: deque[logging.LogRecord] = deque()  # the first is being written
        self._dropped = 0
        self._changed = threading.Condition()
        # The thread inherits this mask, and so takes no signal that another thread waits for.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        threading.Thread(target=self._drain, name="log", daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def emit(self, record: logging.LogRecord) -> None:
        with self._changed:
            if len(self._backlog) >= MAX_BACKLOG:
                self._dropped += 1
                return
            self._backlog.append(record)
            self._changed.notify_all()
            if len(self._backlog) == 1:
                self._changed.wait_for(lambda: not self._backlog, PATIENCE_S)

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._backlog, EXIT_PATIENCE_S)

    def _drain(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._backlog)
            with suppress(Exception):  # there is nowhere left to report it
                self._write(self._backlog[0])
            with self._changed:
                self._backlog.popleft()
                if self._dropped:
                    self._backlog.append(_note_of(self._dropped))
                    self._dropped = 0
                self._changed.notify_all()


def log_in_background(journal: bool = False) -> None:
    """To standard error; or with `journal`, if that is the journal, to it with all the fields."""
    write = (_journal() if journal else None) or _write_to_stderr
    logging.basicConfig(handlers=[BackgroundHandler(write)])
    for package in ("hmpd", "hmpd_sim"):  # of libraries, only the warnings
        logging.getLogger(package).setLevel(logging.INFO)


def _write_to_stderr(record: logging.LogRecord) -> None:
    """Not through sys.stderr: Python aborts at exit if a blocked thread holds its lock."""
    line = logging.Formatter("hmpd: %(message)s").format(record) + "\n"
    os.write(2, line.encode(sys.stderr.encoding, "backslashreplace"))


def _journal() -> Callable[[logging.LogRecord], object] | None:
    try:
        stream = os.fstat(2)
        if os.environ.get("JOURNAL_STREAM") != f"{stream.st_dev}:{stream.st_ino}":
            return None
        from systemd.journal import JournalHandler
    except (ImportError, OSError):
        return None
    write: Callable[[logging.LogRecord], object] = JournalHandler(SYSLOG_IDENTIFIER="hmpd").emit
    return write


def _note_of(dropped: int) -> logging.LogRecord:
    text = "log lines dropped because nothing was reading them: %d"
    return logging.LogRecord(__name__, logging.WARNING, __file__, 0, text, (dropped,), None)
