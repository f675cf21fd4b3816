"""Reads what a process says its program is."""

import os
from contextlib import suppress

from hmpd.core.names import COMMAND_LINE_BYTES, Names, parse_names
from hmpd.linux.procfs import Stat


def read_names(pid: int, leader: Stat) -> Names:
    """Empty for a process that has ended. Another user's executable needs CAP_SYS_PTRACE."""
    command_line, executable = b"", None
    if leader.kernel_thread:
        return Names()
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:  # noqa: PTH123
        command_line = file.read(COMMAND_LINE_BYTES)
    with suppress(OSError):
        executable = os.readlink(f"/proc/{pid}/exe")  # noqa: PTH115
    return parse_names(leader.name, command_line, executable)
