"""A listening socket whose clients can cost the daemon only so much time and memory.

ZeroMQ's thread does the reading, writing and queueing, so the loop never waits for a client. The
sockets are of its STREAM kind, the only one whose queues bound what a client can send: the others
gather a message of endless parts, or endless subscriptions, in memory.
"""

import ctypes
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

import zmq

from hmpd.linux.runtime_dir import identity
from hmpd.service.api.messages import MAX_REQUEST_BYTES

MAX_CLIENTS = 64
MAX_READS = 4 * MAX_CLIENTS  # in one call of `serve`
MAX_UNSENT = 16  # messages for one client
# Messages from one client: its connection, 8 KiB of input, and its disconnection, which ZeroMQ
# drops if the queue is full.
MAX_UNREAD = 3
MAX_LAST_REPLY_BYTES = 1 << 16  # what the kernel will take for a client that does not read
CPU_SHARE = 0.05  # the most of one CPU that a server's clients may take, over BURST_S
BURST_S = 4.0
READ_S = 200e-6  # what a piece of input costs elsewhere: in ZeroMQ's thread, and in waking up
SUSPEND_S = 1.0


class Reply(NamedTuple):
    data: bytes
    subscribe: bool = False


Answer: TypeAlias = Callable[[bytes], Reply]


class Server:
    """Each client sends one request, ended by `terminator`, and gets one reply.

    Too many clients, or too much work, suspend it for a moment: its clients are dropped, and
    newcomers wait in the kernel's backlog.
    """

    def __init__(
        self, context: zmq.Context[zmq.Socket[bytes]], listener: socket.socket, answer: Answer
    ) -> None:
        self._context, self._listener, self._answer = context, listener, answer
        self._path = self._identity = None
        if listener.family == socket.AF_UNIX:
            self._path = Path(listener.getsockname())
            self._identity = identity(self._path)
            self._address, self._terminator = f"ipc://{self._path}", b"\n"
        else:
            self._address = "tcp://{}:{}".format(*listener.getsockname())
            self._terminator = b"\r\n\r\n"  # HTTP
        # Each one's request so far, until it is whole.
        self._clients: dict[bytes, bytes | None] = {}
        self.requests: dict[bytes, bytes] = {}  # whole, and waiting for an answer
        self.subscribers: set[bytes] = set()
        self._paid_until = 0.0
        self.reopens_at = 0.0
        self.socket: zmq.Socket[bytes] | None = None
        self.open()

    @property
    def reachable(self) -> bool:
        """Whether its path still leads to it."""
        return not self._path or (bool(self._identity) and identity(self._path) == self._identity)

    def open(self) -> None:
        # glibc keeps the freed buffers of dropped clients, so memory would grow with each flood.
        if self.reopens_at and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)
        self.socket = self._context.socket(zmq.STREAM)
        self.socket.linger = 0
        self.socket.sndhwm, self.socket.rcvhwm = MAX_UNSENT, MAX_UNREAD
        self.socket.setsockopt(zmq.USE_FD, os.dup(self._listener.fileno()))
        self.socket.bind(self._address)

    def serve(self) -> None:
        """Answer one request. All input is read first, so that too many clients are noticed
        early."""
        assert self.socket
        before, reads = time.thread_time(), 0
        with suppress(zmq.Again):
            while reads < MAX_READS and len(self._clients) <= MAX_CLIENTS:
                self._receive(*self.socket.recv_multipart(zmq.NOBLOCK))
                reads += 1
        crowded = max(len(self._clients), len(self.requests)) > MAX_CLIENTS
        if self.requests and not crowded:
            client = next(iter(self.requests))
            self._reply(client, self._answer(self.requests.pop(client)))
        cost, now = time.thread_time() - before + reads * READ_S, time.monotonic()
        # The charge is capped, so that one costly request, such as a reload, is not taken for a
        # flood.
        owed = min(cost / CPU_SHARE, BURST_S / 4)
        self._paid_until = max(self._paid_until, now - BURST_S) + owed
        if crowded or self._paid_until > now:
            self.socket.unbind(self._address)  # it stops accepting sooner than on closing
            self._suspend()
            self.reopens_at = now + SUSPEND_S

    def publish(self, data: bytes) -> None:
        """A subscriber that has fallen behind misses it."""
        for client in self.subscribers:
            self._send(client, data)

    def close(self) -> None:
        self._suspend(linger_ms=500)
        if self._path and self.reachable:
            with suppress(OSError):  # the folder has become read-only
                self._path.unlink()
        self._listener.close()

    def _receive(self, client: bytes, data: bytes) -> None:
        if not data:  # an arrival, or a departure
            if client in self._clients:
                self._forget(client)
            else:
                self._clients[client] = b""
        elif (begun := self._clients.get(client)) is not None:
            request, complete, _ = (begun + data).partition(self._terminator)
            if complete or len(request) > MAX_REQUEST_BYTES:
                self._clients[client], self.requests[client] = None, request
            else:
                self._clients[client] = request

    def _reply(self, client: bytes, reply: Reply) -> None:
        if client not in self._clients:  # it disconnected after sending its request
            return
        self._send(client, reply.data)
        if reply.subscribe:
            self.subscribers.add(client)
        elif len(reply.data) <= MAX_LAST_REPLY_BYTES:  # else it stays counted until it leaves
            self._send(client, b"")
            self._forget(client)

    def _send(self, client: bytes, data: bytes) -> None:
        assert self.socket
        with suppress(zmq.ZMQError):  # its queue is full, or it has gone
            self.socket.send_multipart((client, data), zmq.NOBLOCK, copy=False)

    def _forget(self, client: bytes) -> None:
        del self._clients[client]
        self.subscribers.discard(client)

    def _suspend(self, linger_ms: int = 0) -> None:
        if self.socket:
            self.socket.close(linger_ms)
        self.socket = None
        self._clients.clear()
        self.requests.clear()
        self.subscribers.clear()


def listen_on_loopback(port: int) -> socket.socket:
    listener = socket.create_server(("127.0.0.1", port), backlog=MAX_CLIENTS)
    listener.setblocking(False)
    return listener
