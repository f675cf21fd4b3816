"""When to keep a mask on after a move."""

from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.track import Track

FIRST_EVIDENCE = 1.0
HOLD_ABOVE = 1.5
CHURN = 1.0
EVIDENCE_RANGE = (-2.0, 4.0)
QUEUED = 0.1  # share of an interval spent waiting


class Holding:
    """A mask is held only where the kernel undoes placements more often than the load changes."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._evidence = FIRST_EVIDENCE

    def update(self, undone: bool) -> None:
        low, high = EVIDENCE_RANGE
        self._evidence = max(
            low, min(self._evidence + (undone if self._load.steady else -CHURN), high)
        )

    @property
    def needed(self) -> bool:
        return self._load.steady and self._evidence > HOLD_ABOVE

    def harmless(self, track: Track) -> bool:
        """Not if the thread queues while a CPU is idle, or seemed slower with a mask."""
        return not track.strikes and not (
            self._load.any_idle and track.wanted - track.running > QUEUED
        )
