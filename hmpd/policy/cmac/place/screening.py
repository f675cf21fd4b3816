"""Which threads it could help to move, and whose speeds could decide anything."""

from collections import Counter

import numpy as np

from hmpd.core.names import Identity
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.place.load import Load
from hmpd.policy.cmac.place.reasons import Why
from hmpd.policy.cmac.threads import Bools


class Screening:
    def __init__(self, patience_s: float) -> None:
        self._patience_s, self._contested = patience_s, np.zeros(0, bool)
        self._exits: dict[Identity, float] = {}  # lately, by program

    def objections(self, load: Load) -> dict[Why, Bools]:
        threads, known = load.threads, load.estimates.known
        kept = np.exp(-threads.seconds / tuning.BUILD_S)
        self._exits = {name: count * kept for name, count in self._exits.items() if count > 0.1}
        self._exits |= {n: self._exits.get(n, 0) + k for n, k in Counter(threads.gone).items()}
        young, build = threads.busy_s < self._patience_s, np.zeros(len(known), bool)
        for row in young.nonzero()[0].tolist():
            lasted = known[row] and threads.busy_s[row] > tuning.BUILD_JOB_S
            build[row] = self._exits.get(threads.names[row], 0) > tuning.BUILD_EXITS and not lasted
        queued = threads.wanted - threads.running > tuning.QUEUED / 2 * threads.running
        return {
            Why.QUIET: ~threads.busy,
            Why.LAUNCHER: np.array(threads.field["launcher"], bool),
            Why.QUOTA: np.array(threads.field["over_quota"], bool),
            Why.QUEUEING: queued & ~(threads.saturated | load.outranks),
            Why.BUILD: build,
        }

    def contested(self, load: Load, chosen: Bools) -> Bools:
        """Those of the chosen threads that have had a rival: of like priority, but unlike them."""
        threads = load.threads
        contested: Bools = threads.carry(self._contested, False) & chosen
        while (chosen := chosen & ~contested).any():
            apart = abs(np.log(load.weight / load.weight[chosen].max()))
            peers = threads.busy & (apart <= np.log(tuning.OUTRANKS))
            speed = np.log(load.estimates.rate / threads.running)
            on = np.where(peers & (threads.rank == load.classes[:, None]), speed, np.nan)
            spread = np.fmax.reduce(on, axis=1) - np.fmin.reduce(on, axis=1)
            if np.ptp(threads.program[peers]) or (spread > tuning.ALIKE).any():
                contested |= chosen & peers
            chosen &= ~peers
        self._contested = contested
        return contested
