"""When to keep a mask on after a move."""

from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.track import Track

# Evidence is the placements that the kernel undid, less the changes of load.
LEAST, ENOUGH, MOST = -3, 1, 3
QUEUED = 0.1  # share of an interval spent waiting
PROBE = 64  # intervals between the releases that show whether a mask itself slows a reporter


class Holding:
    """A mask is held only where the kernel undoes placements more often than the load changes."""

    def __init__(self, load: Load) -> None:
        self._load = load
        self._evidence = 0

    def update(self, undone: bool) -> None:
        change = undone if self._load.steady else -1
        self._evidence = max(LEAST, min(self._evidence + change, MOST))

    @property
    def needed(self) -> bool:
        return self._load.steady and self._evidence >= ENOUGH

    def harmless(self, track: Track) -> bool:
        """Not if the thread queues while a CPU is idle, or may be slower with a mask."""
        if track.strikes or (track.reports and track.stay and track.stay.length % PROBE == 1):
            return False
        return not (self._load.any_idle and track.wanted - track.running > QUEUED)
