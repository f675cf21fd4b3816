"""The programs that have been busy before: the names behind the tables' hashes."""

import json

import numpy as np

from hmpd.core.names import Identity
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.threads import Floats
from hmpd.ports import Arrays


class KnownPrograms(dict[Identity, Floats | None]):
    """Each name's speeds and their deviations, as last measured. The most recent comes last."""

    def __init__(self, saved: Arrays) -> None:
        for entry, belief in zip(saved["programs"].tolist(), saved["outlooks"], strict=True):
            if entry:
                self[_name(entry)] = belief.copy() if belief[0].min() > 1e-9 else None

    def note(self, name: Identity, belief: Floats | None = None) -> None:
        earlier = self.pop(name, None)
        self[name] = earlier if belief is None else belief
        if len(self) > tuning.KNOWN_PROGRAMS:
            del self[next(iter(self))]

    def save(self, saved: Arrays) -> None:
        saved["programs"][:], saved["outlooks"][:] = b"", 0
        for row, (name, belief) in enumerate(self.items()):
            if len(entry := json.dumps(name).encode()) <= tuning.NAME_BYTES:
                saved["programs"][row] = entry
                saved["outlooks"][row] = 0 if belief is None else np.minimum(belief, 1)


def _name(entry: bytes) -> Identity:
    match json.loads(entry):
        case [int(uid), str(program), str(thread)]:
            return uid, program, thread
    raise ValueError(f"{entry!r:.80} is not a user, a program and a thread")
