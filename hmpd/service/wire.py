"""What the daemon and its clients say to each other: one JSON object a line.

Clients import this, so it imports almost nothing. docs/control.md describes each message.
"""

import json
import math
from typing import Any, TypeAlias

from hmpd.errors import InputError, unknown

Message: TypeAlias = dict[str, Any]

PROTOCOL = 1
STATUS_SOCKET, CONTROL_SOCKET = "status", "control"
MAX_REQUEST_BYTES = 4096
MAX_ID = 1 << 22  # the kernel's PID_MAX_LIMIT

# The fields that each command needs. Others are ignored, so that later versions can add some.
READING: dict[str, dict[str, type]] = {"status": {}, "events": {}, "explain": {"id": int}}
CHANGING: dict[str, dict[str, type]] = {
    "pause": {},
    "resume": {},
    "reload": {},
    "pin": {"id": int, "thread": bool, "class": str},
    "release": {"id": int},
}
COMMANDS = READING | CHANGING


def encode(message: Message) -> bytes:
    return json.dumps({"protocol": PROTOCOL} | message).encode() + b"\n"


def parse_request(line: bytes) -> Message:
    """A request with all the fields that its command needs. Raises InputError for all else."""
    if len(line) > MAX_REQUEST_BYTES:
        raise InputError(f"the request is longer than the limit of {MAX_REQUEST_BYTES} bytes")
    try:
        request = json.loads(line)
    except (ValueError, RecursionError):
        request = None
    if not isinstance(request, dict):
        raise InputError("a request is one JSON object on one line")
    if (version := request.get("protocol")) != PROTOCOL:
        raise InputError(f"this daemon speaks protocol {PROTOCOL}, not {version!r:.80}")
    if (command := str(request.get("command"))) not in COMMANDS:
        raise InputError(unknown("command", command, COMMANDS))
    if type(expires := request.setdefault("expires", math.inf)) not in (int, float):
        raise InputError(f"'expires' must be seconds since 1970, not {expires!r:.80}")
    for field, kind in COMMANDS[command].items():
        if type(value := request.get(field)) is not kind:
            raise InputError(f"{command}: {field!r} must be {kind.__name__}, not {value!r:.80}")
        if kind is int and not 0 < request[field] <= MAX_ID:
            raise InputError(f"{value!r:.80} is not the id of a process or thread")
    return request
