"""Writes all that the loop's decisions used, so that `hmpd replay` can repeat them."""

import errno
import json
import logging
import os
import select
import stat
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hmpd.errors import HmpdError, InputError
from hmpd.files.model_file import ModelFile, UnusableModel, encode
from hmpd.files.stream.lines import affinity_to_json, header_to_json, sample_to_json
from hmpd.model import Decision
from hmpd.ports import Policy
from hmpd.text import printable

log = logging.getLogger(__name__)

PATIENCE_S = 1.0  # for a pipe to take one line; the daemon does nothing else meanwhile


class Recorder:
    """Once open, it raises nothing: if a line cannot be written, it warns and stops."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._begun = False
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o600)
        except OSError as error:
            unread = error.errno == errno.ENXIO and path.is_fifo()
            why = (
                "nothing is reading the pipe; start its reader first" if unread else error.strerror
            )
            raise InputError(f"{path}: cannot record there: {why}") from None
        self._file = os.fdopen(descriptor, "wb", buffering=0)

    def begin(self, policy: Policy) -> None:
        """Call whenever the loop gets a new policy: after it has its model, before it decides."""
        settings = policy.settings
        if type(policy) is Policy:  # it may be standing in for one that refuses this machine
            settings = replace(settings, learning=replace(settings.learning, policy="kernel"))
        self._write(lambda: header_to_json(policy.machine, settings, _start_of(policy)))

    def write(self, decision: Decision) -> None:
        self._write(lambda: sample_to_json(decision.sample) | affinity_to_json(decision.masks))

    def close(self) -> None:
        with suppress(OSError):  # only what `_write` has already warned of can be unwritten
            self._file.close()

    def _write(self, line: Callable[[], dict[str, Any]]) -> None:
        if self._file.closed:
            return
        try:
            if not self._begun:
                self._take_over()
            text = json.dumps(line(), default=_plain, allow_nan=False, separators=(",", ":"))
            self._put(text.encode() + b"\n")
        except (OSError, TypeError, ValueError, HmpdError, UnusableModel) as error:
            log.warning("%s", printable(f"{self.path}: the recording stops here: {error}"))
            self.close()

    def _put(self, data: bytes) -> None:
        rest, deadline = memoryview(data), time.monotonic() + PATIENCE_S
        room = select.poll()
        room.register(self._file, select.POLLOUT)
        while rest := rest[self._file.write(rest) or 0 :]:
            if not room.poll(max(0.0, deadline - time.monotonic()) * 1000):
                raise TimeoutError(f"its reader did not take a line in {PATIENCE_S:g} s")

    def _take_over(self) -> None:
        """An earlier file lasts until there is a line to write, in case the daemon never starts."""
        self._begun = True
        if stat.S_ISREG(os.fstat(self._file.fileno()).st_mode):
            self._file.truncate(0)
            with suppress(PermissionError):
                os.fchmod(self._file.fileno(), 0o600)  # it will name other users' programs


def _start_of(policy: Policy) -> bytes | None:
    """The policy's model, unless it knows no more than a new one would."""
    if not (model := policy.model()):
        return None
    fresh = type(policy)(policy.machine, policy.settings).model()
    if all(np.array_equal(model[key], fresh[key]) for key in model):
        return None
    # Restoring may age a model, so the policy takes this one up again, just as it will in a replay.
    (saved := ModelFile(encode(policy))).restore(policy)
    return saved.data


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return dict(value) if isinstance(value, Mapping) else sorted(value)
