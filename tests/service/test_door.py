import select
import stat

import pytest
import zmq

from hmpd.errors import InputError
from hmpd.service import door as doors
from hmpd.service.door import MAX_CLIENTS, Door, Reply
from hmpd.service.sockets import listen_on_path
from hmpd.service.wire import MAX_REQUEST_BYTES
from tests.support.puppet import until


@pytest.fixture
def heard():
    return []


@pytest.fixture
def door(site, heard, monkeypatch):
    def answer(request):
        heard.append(request)
        return Reply(b"%d\n" % len(request), subscribe=request == b"follow")

    monkeypatch.setattr(doors, "CPU_SHARE", 1e9)
    site.runtime.mkdir()
    with zmq.Context() as context:
        opened = Door(context, listen_on_path(site.runtime / "status", 0o666), answer)
        yield opened
        opened.close()


def serve_until(door, condition):
    return until(lambda: (door.socket and door.serve()) or condition())


def reply(door, client):
    serve_until(door, lambda: select.select([client], [], [], 0)[0])
    return client.recv(100)


def test_a_request_may_come_in_pieces_while_others_are_served(site, door):
    slow, quick = site.connect(), site.connect()
    slow.sendall(b"abc")
    quick.sendall(b"x\n")
    assert reply(door, quick) == b"1\n"
    slow.sendall(b"de\nignored\n")
    assert reply(door, slow) == b"5\n"
    assert reply(door, slow) == b""


def test_an_endless_line_is_cut_short(site, door, heard):
    client = site.connect()
    client.sendall(b"x" * 100_000)
    serve_until(door, lambda: heard)
    assert MAX_REQUEST_BYTES < len(heard[0]) <= MAX_REQUEST_BYTES + 8192


def test_a_subscriber_that_never_reads_misses_messages_and_holds_up_nobody(site, door):
    deaf, keen = site.connect(), site.connect()
    for client in deaf, keen:
        client.sendall(b"follow\n")
        assert reply(door, client) == b"6\n"
    message, lines = b"x" * 99_999 + b"\n", keen.makefile("rb")
    for _ in range(200):
        door.publish(message)
        assert lines.readline() == message
        door.serve()  # as the daemon does: a send checks for room only once a millisecond
    deaf.settimeout(0.3)
    queued = 0
    with pytest.raises(TimeoutError):
        while True:
            queued += len(deaf.recv(1 << 20))
    assert 0 < queued < 50 * len(message)


def test_clients_that_leave_are_forgotten(site, door, heard):
    for number in range(1, 2 * MAX_CLIENTS):
        with site.connect() as client:
            client.sendall(b"follow\n")
            while len(heard) < number:
                door.socket.poll(1000)
                door.serve()
    serve_until(door, lambda: not door.subscribers)
    assert door.socket


def test_a_crowd_is_dropped_and_the_next_client_is_served(site, door):
    crowd = [site.connect() for _ in range(MAX_CLIENTS + 1)]
    serve_until(door, lambda: not door.socket)
    assert all(client.recv(1) == b"" for client in crowd)
    client = site.connect()
    client.sendall(b"x\n")
    door.open()
    assert reply(door, client) == b"1\n"


def test_a_stream_of_requests_shuts_the_door(site, door, heard, monkeypatch):
    monkeypatch.setattr(doors, "CPU_SHARE", 1e-9)
    for _ in range(20):
        site.connect().sendall(b"x\n")
    serve_until(door, lambda: not door.socket)
    assert len(heard) < 20


def test_a_socket_has_its_mode_and_never_replaces_a_file(site):
    path = site.folder / "control"
    listen_on_path(path, 0o600).close()
    listen_on_path(path, 0o660).close()  # over a dead one
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    with pytest.raises(InputError, match="cannot listen here"):
        listen_on_path(site.config, 0o660)
    assert site.config.is_file()
