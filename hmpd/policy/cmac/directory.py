"""The programs that have been busy before: the names behind the tables' hashes."""

import json

import numpy as np

from hmpd.model import ThreadSample
from hmpd.ports import Arrays

MOST_PROGRAMS = 256  # the most recently measured
ENTRY_BYTES = 224

Name = tuple[int, str, str]
"""A user id, a program and a thread's name."""


class Directory:
    def __init__(self) -> None:
        self.names: dict[Name, None] = {}

    def note(self, thread: ThreadSample) -> None:
        name = thread.uid, thread.program, thread.name
        self.names[name] = self.names.pop(name, None)
        if len(self.names) > MOST_PROGRAMS:
            del self.names[next(iter(self.names))]

    def __contains__(self, thread: ThreadSample) -> bool:
        return (thread.uid, thread.program, thread.name) in self.names

    def save(self) -> Arrays:
        entries = [e for name in self.names if len(e := json.dumps(name).encode()) <= ENTRY_BYTES]
        programs = np.zeros(MOST_PROGRAMS, f"S{ENTRY_BYTES}")
        programs[: len(entries)] = entries
        return {"programs": programs}

    @classmethod
    def restored(cls, model: Arrays) -> "Directory":
        directory = cls()
        for entry in filter(None, model["programs"].tolist()):
            match json.loads(entry):
                case [int(uid), str(program), str(thread)]:
                    directory.names[uid, program, thread] = None
                case _:
                    raise ValueError(f"{entry!r:.80} is not a user, a program and a thread")
        return directory
