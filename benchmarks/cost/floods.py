"""A local user who floods a daemon's sockets: `python -IS floods.py NAME RUNTIME_DIR`.

It prints a line once the flood is well under way, and then runs until it is killed.
"""

import os
import socket
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import count

UNDER_WAY = 2000  # attempts
_connections: deque[socket.socket] = deque(maxlen=500)


def datagrams(data: bytes) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as out:
        for _ in range(20):
            out.sendto(data, "progress")


def connection(data: bytes) -> None:
    out = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    out.connect("status")
    _connections.append(out)
    out.send(data)


FLOODS: dict[str, Callable[[int], None]] = {
    "noise": lambda n: datagrams(os.urandom(n % 5000)),
    "reports about others": lambda n: datagrams(b"%d %d" % (n % 40000, n)),
    "wild reports": lambda n: datagrams(b"%d %de%d" % (os.getpid(), n, n % 25)),
    "endless requests": lambda _: connection(b"x" * 100_000),
    "unread answers": lambda _: connection(b'{"protocol": 1, "command": "status"}\n'),
}

if __name__ == "__main__":
    os.chdir(sys.argv[2])
    for attempt in count():
        with suppress(OSError):
            FLOODS[sys.argv[1]](attempt)
        if attempt == UNDER_WAY:
            print("flooding", flush=True)
