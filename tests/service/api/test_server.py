import select
import stat

import pytest
import zmq

from hmpd.errors import InputError
from hmpd.service.api import server as servers
from hmpd.service.api.messages import MAX_REQUEST_BYTES
from hmpd.service.api.server import MAX_CLIENTS, Reply, Server
from hmpd.service.api.sockets import listen_on_path
from tests.support.scripted_process import until


@pytest.fixture
def heard():
    return []


@pytest.fixture
def server(sandbox, heard, monkeypatch):
    def answer(request):
        heard.append(request)
        return Reply(b"%d\n" % len(request), subscribe=request == b"follow")

    monkeypatch.setattr(servers, "CPU_SHARE", 1e9)
    sandbox.runtime.mkdir()
    with zmq.Context() as context:
        opened = Server(context, listen_on_path(sandbox.runtime / "status", 0o666), answer)
        yield opened
        opened.close()


def serve_until(server, condition):
    return until(lambda: (server.socket and server.serve()) or condition())


def reply(server, client):
    serve_until(server, lambda: select.select([client], [], [], 0)[0])
    return client.recv(100)


def test_a_request_may_come_in_pieces_while_others_are_served(sandbox, server):
    slow, quick = sandbox.connect(), sandbox.connect()
    slow.sendall(b"abc")
    quick.sendall(b"x\n")
    assert reply(server, quick) == b"1\n"
    slow.sendall(b"de\nignored\n")
    assert reply(server, slow) == b"5\n"
    assert reply(server, slow) == b""


def test_an_endless_line_is_cut_short(sandbox, server, heard):
    client = sandbox.connect()
    client.sendall(b"x" * 100_000)
    serve_until(server, lambda: heard)
    assert MAX_REQUEST_BYTES < len(heard[0]) <= MAX_REQUEST_BYTES + 8192


def test_a_subscriber_that_never_reads_misses_messages_and_holds_up_nobody(sandbox, server):
    deaf, keen = sandbox.connect(), sandbox.connect()
    for client in deaf, keen:
        client.sendall(b"follow\n")
        assert reply(server, client) == b"6\n"
    message, lines = b"x" * 99_999 + b"\n", keen.makefile("rb")
    for _ in range(200):
        server.publish(message)
        assert lines.readline() == message
        server.serve()  # as the daemon does: a send checks for room only once a millisecond
    deaf.settimeout(0.3)
    queued = 0
    with pytest.raises(TimeoutError):
        while True:
            queued += len(deaf.recv(1 << 20))
    assert 0 < queued < 50 * len(message)


def test_clients_that_leave_are_forgotten(sandbox, server, heard):
    for number in range(1, 2 * MAX_CLIENTS):
        with sandbox.connect() as client:
            client.sendall(b"follow\n")
            while len(heard) < number:
                server.socket.poll(1000)
                server.serve()
    serve_until(server, lambda: not server.subscribers)
    assert server.socket


def test_a_crowd_is_dropped_and_the_next_client_is_served(sandbox, server):
    crowd = [sandbox.connect() for _ in range(MAX_CLIENTS + 1)]
    serve_until(server, lambda: not server.socket)
    assert all(client.recv(1) == b"" for client in crowd)
    client = sandbox.connect()
    client.sendall(b"x\n")
    server.open()
    assert reply(server, client) == b"1\n"


def test_a_stream_of_requests_suspends_the_server(sandbox, server, heard, monkeypatch):
    monkeypatch.setattr(servers, "CPU_SHARE", 1e-9)
    for _ in range(20):
        sandbox.connect().sendall(b"x\n")
    serve_until(server, lambda: not server.socket)
    assert len(heard) < 20


def test_a_socket_has_its_mode_and_never_replaces_a_file(sandbox):
    path = sandbox.folder / "control"
    listen_on_path(path, 0o600).close()
    listen_on_path(path, 0o660).close()  # over a dead one
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    with pytest.raises(InputError, match="cannot listen here"):
        listen_on_path(sandbox.config, 0o660)
    assert sandbox.config.is_file()
