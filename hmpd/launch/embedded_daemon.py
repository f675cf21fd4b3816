"""The daemon beside a command: its folder and sockets at once, and the rest when there is need.

It runs in a thread of its own, so that its failure cannot stop the command.
"""

import json
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hmpd.config import Settings
from hmpd.files.shapes import Shape
from hmpd.imports import import_without_blas_threads
from hmpd.launch.standby import Standby
from hmpd.launch.state_dir import private_state_dir
from hmpd.linux.runtime_dir import lock
from hmpd.model import Decision
from hmpd.paths import LEDGER_FILE, make_private_runtime_dir
from hmpd.service.api.execs import EXEC_FILE
from hmpd.service.api.sockets import Sockets
from hmpd.text import printable

if TYPE_CHECKING:
    from hmpd.ports import Policy
    from hmpd.service.daemon import Daemon


class DaemonOptions(NamedTuple):
    settings: Settings
    state_dir: Path | None  # without one, what it learns is not kept
    runtime_dir: Path | None = None  # by default a private one
    record: Path | None = None
    reread: Callable[[], Settings] | None = None
    watch: "Callable[[Decision, Policy], None] | None" = None
    at_once: bool = False  # load it though there may be nothing to place


class EmbeddedDaemon:
    """Making one starts no thread, so the process may still fork."""

    def __init__(self, options: DaemonOptions, placeable: bool, warn: Callable[[str], None]):
        self._options, self._warn = options, warn
        self._root = os.getpid()
        self.folder = (options.runtime_dir or make_private_runtime_dir()).absolute()
        with ExitStack() as stack:
            stack.callback(self._clear_up)
            self._lock = stack.enter_context(ExitStack())
            self._lock.enter_context(lock(self.folder))
            stack.callback((self.folder / EXEC_FILE).unlink, missing_ok=True)
            self._sockets = stack.enter_context(closing(Sockets(self.folder)))
            self._standby = Standby(options.settings, self._sockets, placeable)
            self._resources = stack.pop_all()
        self.progress_path = self._sockets.progress.path
        self.daemon: Daemon | None = None
        self.importing = False
        self._in_use = threading.Lock()  # the thread holds it while it needs the sockets
        self._stopping = False

    def load(self) -> None:
        """Make the daemon now, so that what is wrong with its options is found in good time."""
        self._import()
        self._make_daemon()

    def start(self, pid: int, program: str, shape: Shape) -> None:
        cpus = shape.cpus and sorted(shape.cpus)
        note = {"pid": pid, "program": Path(program).name, "cpus": cpus, "threads": shape.threads}
        with suppress(OSError):
            (self.folder / EXEC_FILE).write_text(json.dumps(note))
        threading.Thread(target=self._work, name="hmpd", daemon=True).start()

    def stop(self) -> None:
        self._stopping = True
        self._standby.stop()
        if self.daemon:
            self.daemon.stop()

    def close(self) -> None:
        """Release every thread. An import that is under way is not waited for."""
        self.stop()
        with self._in_use, self._resources:
            if self.daemon:
                self.daemon.close()

    def _work(self) -> None:
        try:
            # A ledger that a killed daemon left in the folder must be undone.
            at_once = self._options.at_once or (self.folder / LEDGER_FILE).exists()
            with self._in_use:
                if self._stopping or not (at_once or self._standby.wait()):
                    return
            self._import()
            with self._in_use:
                if not self._stopping:
                    self._run(self.daemon or self._make_daemon())
        except Exception as error:
            self._warn(f"failed, and the command goes on without it: {printable(repr(error))}")
            self._sockets.close()  # or a program that reports its progress might wait for ever

    def _import(self) -> None:
        self.importing = True
        import logging

        from hmpd.service.log_handler import log_in_background

        if not logging.getLogger().handlers:
            log_in_background()
        # The command's own output goes to the same terminal.
        logging.getLogger("hmpd").setLevel(logging.WARNING)
        # Having no counters is usual without root, and `doctor` says what to do about it.
        logging.getLogger("hmpd.linux.counters").setLevel(logging.ERROR)
        import_without_blas_threads("hmpd.service.daemon")
        self.importing = False

    def _make_daemon(self) -> "Daemon":
        from hmpd.service.daemon import Daemon

        options = self._options
        state_dir = private_state_dir(options.state_dir or self.folder)
        self._lock.close()  # the daemon takes it
        self.daemon = Daemon(
            options.settings,
            state_dir,
            self.folder,
            [self._root],
            record=options.record,
            reread=options.reread,
            embedded=True,
            sockets=self._sockets,
        )
        return self.daemon

    def _run(self, daemon: "Daemon") -> None:
        watch = self._options.watch
        with daemon:
            if not self._stopping:
                daemon.run(watch=watch and (lambda d: watch(d, daemon.manager.loop.policy)))

    def _clear_up(self) -> None:
        if self.daemon and (self.folder / LEDGER_FILE).exists():
            from shlex import quote

            self._warn(
                "a thread is still pinned, so the ledger is kept; to release it, run "
                f"`sudo hmpd restore --runtime-dir {quote(str(self.folder))}`"
            )
        elif not self._options.runtime_dir:
            with suppress(OSError):
                for path in self.folder.iterdir():
                    path.unlink()
                self.folder.rmdir()
