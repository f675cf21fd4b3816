"""Finds out what can be counted by trying it, and puts a refusal into words."""

import errno
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from hmpd.errors import HmpdError
from hmpd.linux.counters.source import Request, Source
from hmpd.linux.counters.syscall import SyscallGroup
from hmpd.linux.pmu import Pmu
from hmpd.linux.sysfs import Sysfs

UPSTREAM_PARANOID = 2  # higher levels are a patch of Debian's and Ubuntu's
DENIED = (errno.EACCES, errno.EPERM)
_UNSUPPORTED = (errno.ENOENT, errno.EINVAL, errno.EOPNOTSUPP)

NO_PMU = (
    "the kernel offers no core PMU. In a virtual machine, have the host pass one through; "
    "on a board, the device tree needs a pmu node and the kernel CONFIG_HW_PERF_EVENTS"
)


class Probe(NamedTuple):
    """What opened, or else why nothing did."""

    source: Source = SyscallGroup
    requests: Sequence[Request] = ()  # one for each PMU, with only the events that opened
    problem: str | None = None
    denied: bool = False


def paranoid_level(sysfs: Sysfs) -> int | None:
    return sysfs.number("proc/sys/kernel/perf_event_paranoid")


def probe(source_name: str, pmus: Sequence[Pmu]) -> Probe:
    """Open each PMU's events on the calling thread."""
    if source_name == "none":
        return Probe(problem="counters.source is 'none'; set it to 'syscall' to use them")
    try:
        source = _load(source_name)
        requests = [request for pmu in pmus if (request := _what_opens(source, pmu))]
    except HmpdError as error:
        return Probe(problem=str(error))
    except OSError as error:
        return Probe(problem=_refusal(error), denied=error.errno in DENIED)
    if not requests:
        names = ", ".join(pmu.name for pmu in pmus)
        return Probe(problem=f"{names} has none of the events that hmpd needs" if pmus else NO_PMU)
    return Probe(source, requests)


def _load(name: str) -> Source:
    if name == "syscall":
        return SyscallGroup
    from hmpd.linux.counters.python_perf import load  # the module costs 12 MB

    return load()


def _what_opens(source: Source, pmu: Pmu) -> Request | None:
    """Kernel mode is counted too where that is allowed."""
    try:
        return _widest_group(source, Request(pmu))
    except PermissionError:
        return _widest_group(source, Request(pmu, user_only=True))


def _widest_group(source: Source, request: Request) -> Request | None:
    """Add events one by one, and leave out those that the PMU lacks or has no room for."""
    widest = None
    for name, config in request.pmu.events.items():
        events = {**(widest.pmu.events if widest else {}), name: config}
        wider = request._replace(pmu=request.pmu._replace(events=events))
        try:
            with closing(source(threading.get_native_id(), wider)) as group:
                group.read()
            widest = wider
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
    return widest


def _refusal(error: OSError) -> str:
    if error.errno not in DENIED:
        return describe(error)
    level = paranoid_level(Sysfs())
    if level is not None and level > UPSTREAM_PARANOID:
        return (
            f"kernel.perf_event_paranoid is {level}, which refuses them without CAP_SYS_ADMIN. "
            "Set it to 2 or grant that capability; `hmpd doctor` has the commands for both"
        )
    return (
        "a seccomp filter or security module refuses perf_event_open. "
        "In a container, grant CAP_PERFMON; in a unit, add the call to SystemCallFilter="
    )


def describe(error: OSError) -> str:
    """Words for a failure to count one thread."""
    if error.errno in DENIED:
        return "counting another user's threads, or a protected program's, needs CAP_PERFMON"
    words = f"perf_event_open: {error.strerror} ({errno.errorcode.get(error.errno or 0, '?')})"
    if error.errno == errno.EMFILE:
        return f"{words}; raise `ulimit -n` or LimitNOFILE=, or lower counters.max_threads"
    return words
