"""What a source of counters must do. `syscall` and `python_perf` are the two that exist."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from hmpd.linux.pmu import Pmu

ANY_CPU = -1
TIME_RUNNING = 2  # PERF_FORMAT_TOTAL_TIME_RUNNING


class Request(NamedTuple):
    """All of a PMU's events, counted together while a thread runs on `cpu`."""

    pmu: Pmu
    cpu: int = ANY_CPU
    user_only: bool = False


class Group(Protocol):
    """Open counters, which hold one descriptor for each event."""

    def read(self) -> Sequence[int]:
        """Totals since opening, never scaled: nanoseconds counted, then each event in order.

        They outlive the thread. Raises OSError if they are lost, or the group is closed.
        """

    def close(self) -> None:
        """Free the descriptors. A second call does nothing."""


class Source(Protocol):
    def __call__(self, tid: int, request: Request) -> Group:
        """Start counting. Raises OSError with the kernel's errno, and then holds nothing."""
