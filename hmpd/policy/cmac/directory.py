"""The programs that have been busy before: the names behind the tables' hashes."""

import json

import numpy as np

from hmpd.model import ThreadSample
from hmpd.policy.cmac.track import Outlook
from hmpd.ports import Arrays

MOST_PROGRAMS = 256  # the most recent
ENTRY_BYTES = 224

Name = tuple[int, str, str]
"""A user id, a program and a thread's name."""


class Directory:
    def __init__(self, classes: int) -> None:
        self._classes = classes
        # What each was last measured to gain, if it has been. That is only for showing to people.
        self.outlooks: dict[Name, Outlook | None] = {}

    def note(self, thread: ThreadSample, outlook: Outlook | None = None) -> None:
        name = thread.uid, thread.program, thread.name
        earlier = self.outlooks.pop(name, None)
        self.outlooks[name] = outlook or earlier
        if len(self.outlooks) > MOST_PROGRAMS:
            del self.outlooks[next(iter(self.outlooks))]

    def __contains__(self, thread: ThreadSample) -> bool:
        return (thread.uid, thread.program, thread.name) in self.outlooks

    def save(self) -> Arrays:
        programs = np.zeros(MOST_PROGRAMS, f"S{ENTRY_BYTES}")
        outlooks = np.zeros((MOST_PROGRAMS, 2, self._classes))
        for row, (name, outlook) in enumerate(self.outlooks.items()):
            if len(entry := json.dumps(name).encode()) <= ENTRY_BYTES:
                programs[row] = entry
                outlooks[row] = (outlook.speeds, outlook.deviations) if outlook else 0
        return {"programs": programs, "outlooks": outlooks}

    def restore(self, model: Arrays) -> None:
        if not (model["outlooks"].min() >= 0 and model["outlooks"].max() <= 1):
            raise ValueError("its outlooks are not all between 0 and 1")
        self.outlooks = {
            _name(entry): Outlook(speeds, deviations) if min(speeds) > 1e-9 else None
            for entry, (speeds, deviations) in zip(
                model["programs"].tolist(), model["outlooks"].tolist(), strict=True
            )
            if entry
        }


def _name(entry: bytes) -> Name:
    match json.loads(entry):
        case [int(uid), str(program), str(thread)]:
            return uid, program, thread
    raise ValueError(f"{entry!r:.80} is not a user, a program and a thread")
