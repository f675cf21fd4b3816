"""Counters straight from perf_event_open(2)."""

import ctypes
import errno
import os
import struct
import sys
from collections.abc import Sequence

from hmpd.linux.counters.source import TIME_RUNNING, Request

# By the interpreter's ABI: `uname` gives the kernel's, which differs under a 32-bit userland.
_NUMBERS = {
    "x86_64": 298,
    "i386": 336,
    "arm": 364,
    "aarch64": 241,
    "riscv64": 241,
    "loongarch64": 241,
    "powerpc64le": 319,
}
_ABI = getattr(sys.implementation, "_multiarch", "").partition("-")[0]

# The first version of perf_event_attr: type, size, config, read_format and flags.
_ATTR = struct.Struct("=IIQ16xQQ16x")
_FORMAT_GROUP = 8
_EXCLUDE_KERNEL_AND_HYPERVISOR = 1 << 5 | 1 << 6
_EXCLUDE_GUEST = 1 << 20
_CLOEXEC = 8

_libc = ctypes.CDLL(None, use_errno=True)


class SyscallGroup:
    def __init__(self, tid: int, request: Request) -> None:
        self._layout = struct.Struct(f"=8x{1 + len(request.pmu.events)}Q")
        self._fds: list[int] = []
        try:
            for config in request.pmu.events.values():
                self._fds.append(_open(tid, request, config, self._fds[0] if self._fds else -1))
        except OSError:
            self.close()
            raise

    def read(self) -> Sequence[int]:
        data = os.read(self._fds[0], self._layout.size) if self._fds else b""
        if len(data) != self._layout.size:  # an event in its error state reads as end of file
            raise OSError(errno.ENODATA, "the counters are gone")
        return self._layout.unpack(data)

    def close(self) -> None:
        while self._fds:
            os.close(self._fds.pop())


def _open(tid: int, request: Request, config: int, leader: int) -> int:
    if _ABI not in _NUMBERS:
        raise OSError(errno.ENOSYS, f"hmpd does not know its number on {_ABI!r}")
    flags = _EXCLUDE_KERNEL_AND_HYPERVISOR if request.user_only else 0
    if request.pmu.host_only:
        flags |= _EXCLUDE_GUEST
    attr = _ATTR.pack(request.pmu.type, _ATTR.size, config, TIME_RUNNING | _FORMAT_GROUP, flags)
    number, *rest = map(ctypes.c_long, (_NUMBERS[_ABI], tid, request.cpu, leader, _CLOEXEC))
    fd: int = _libc.syscall(number, ctypes.create_string_buffer(attr), *rest)
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd
