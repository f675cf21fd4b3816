"""`hmpd run`, and the commands that ask and steer it, on real processes."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from hmpd.cli.main import main
from hmpd.config import DaemonSettings, LearningSettings, Settings
from hmpd.errors import HmpdError, InputError
from hmpd.service.client import follow
from hmpd.service.manager import checked_policy
from hmpd.service.wire import encode
from tests.support.puppet import (
    ALL,
    BIG,
    CLASSES,
    LITTLE,
    NOBODY,
    mask,
    needs_root,
    needs_two_cpus,
    until,
)
from tests.support.service import HMPD, PLACES_NOTHING

pytestmark = [pytest.mark.real, needs_two_cpus]


def rule(place):
    return f'[[rule]]\nprogram = "*"\nplace = "{place}"\n'


@pytest.fixture
def say(site, capsys):
    """Run a client command, and return what it printed."""

    def run(*words, status=0):
        assert main([*map(str, words), "--runtime-dir", str(site.runtime)]) == status
        return "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_releases_threads_and_saves_the_model(site, number):
    site.config.write_text(rule("big"))
    worker = site.puppet()
    daemon = site.start(worker)
    listed = site.thread(worker.pid, lambda thread: thread["pinned"])
    assert (listed["class"], listed["mask"], mask(worker.pid)) == ("big", sorted(BIG), BIG)
    daemon.send_signal(number)
    assert daemon.wait() == 0
    assert mask(worker.pid) == ALL
    assert (site.state / "cmac.npz").exists()
    assert not [path for path in site.runtime.iterdir() if path.is_socket()]


def test_the_model_is_saved_at_intervals_and_a_restart_undoes_kill_9(site):
    site.config.write_text("[daemon]\nsave_interval = 1\n" + rule("big"))
    worker = site.puppet()
    daemon = site.start(worker)
    assert not site.ask("status")["model"]["warm"]
    until(lambda: (site.state / "cmac.npz").exists() and mask(worker.pid) == BIG)
    daemon.kill()
    daemon.wait()
    site.config.write_text(rule("ignore"))
    site.start(worker)
    assert site.ask("status")["model"]["warm"]
    assert mask(worker.pid) == ALL


def test_it_ends_with_its_duration_or_its_processes(site, hmpd):
    worker = site.puppet()
    site.config.write_text(PLACES_NOTHING + '[counters]\nsource = "none"\n')
    done = hmpd(*site.run_words(worker), "--duration", 0.3)
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr.count("report their progress") == 1
    daemon = site.start(worker, interval=60)
    worker.end()
    assert daemon.wait(30) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--policy", "cmca"], "did you mean 'cmac'"),
        (["--duration", "nan"], "--duration"),
        (["--pid", "4194303"], "no such process"),
        (["--record", "/dev/null/x"], "/dev/null/x"),
    ],
)
def test_bad_input_changes_nothing(site, hmpd, words, message):
    site.config.write_text(rule("big"))
    worker = site.puppet()
    done = hmpd(*site.run_words(worker), *words)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert message in done.stderr
    assert mask(worker.pid) == ALL
    assert not site.state.exists()


def test_a_dry_run_decides_and_moves_nothing(site):
    site.config.write_text(rule("big"))
    worker = site.puppet()
    site.start(worker, more=["--dry-run"])
    listed = site.thread(worker.pid, lambda thread: thread["wanted"] == "big")
    assert (listed["class"], mask(worker.pid)) == (None, ALL)


def test_a_second_daemon_is_refused_and_the_first_goes_on(site, hmpd):
    worker = site.puppet()
    daemon = site.start(worker)
    done = hmpd(*site.run_words(worker))
    assert done.returncode == 1
    assert "already running" in done.stderr
    assert site.ask("status")["pid"] == daemon.pid


def test_orders_hold_when_answered_and_a_recording_repeats_them(site, say, hmpd):
    worker, recording = site.puppet(), site.folder / "run.jsonl"
    daemon = site.start(worker, more=["--record", recording], interval=0.2)
    events = site.spawn(*HMPD, "events", "--runtime-dir", site.runtime, stdout=subprocess.PIPE)
    assert b"hmpd is active" in events.stdout.readline()
    site.thread(worker.pid)
    orders = [
        (("pin", worker.pid, "Little"), LITTLE),
        (("pause",), ALL),
        (("resume",), LITTLE),
        (("pin", worker.pid, "big"), BIG),
        (("release", worker.pid), ALL),
    ]
    for words, expected in orders:
        say(*words)
        assert mask(worker.pid) == expected
    daemon.terminate()
    assert (daemon.wait(), events.wait()) == (0, 0)
    story = events.stdout.read().decode()
    assert (story.count("held on little"), story.count("released")) == (2, 2)

    answers = hmpd("replay", recording, "--state-dir", site.folder / "replay").stdout.splitlines()
    replayed = [set(json.loads(line)["affinity"].get(str(worker.pid), ALL)) for line in answers]
    changes = [
        now for before, now in zip([ALL, *replayed], replayed, strict=False) if now != before
    ]
    assert changes == [expected for _, expected in orders]


def test_a_pin_on_one_thread_and_pins_that_are_refused(site, say):
    worker, narrowed, outsider = site.puppet(), site.puppet(), site.puppet()
    os.sched_setaffinity(narrowed.pid, LITTLE)
    outsider.nap()
    site.start(worker, narrowed, interval=0.2)
    second = worker.number("thread(spin)")
    site.thread(second)
    site.pin(second, "big")
    until(lambda: mask(second) == BIG)
    assert mask(worker.pid) == ALL
    assert site.ask("release", id=worker.pid)["released"] == [second]

    site.thread(narrowed.pid)
    assert "taskset" in say("pin", narrowed.pid, "big", status=1)
    assert "manages only" in say("pin", outsider.pid, "big", status=1)
    assert "did you mean 'big'" in say("pin", worker.pid, "bgi", status=2)
    assert "no process" in say("pin", 4194303, "big", status=2)
    assert (mask(narrowed.pid), mask(outsider.pid)) == (LITTLE, ALL)

    site.pin(worker.pid, "big")
    assert [pin["id"] for pin in site.ask("status")["pins"]] == [worker.pid]
    worker.end()
    until(lambda: not site.ask("status")["pins"])


def test_reports_fit_80_columns_and_keep_hostile_names_as_text(site, say):
    worker, narrowed = site.puppet(), site.puppet()
    worker.do(r"rename(b'\x1b[2J\n\xff) R 1 (\x07')")
    os.sched_setaffinity(narrowed.pid, LITTLE)
    site.start(worker, narrowed, interval=0.2)
    site.pin(worker.pid, "little")
    assert site.thread(worker.pid)["name"] == "\x1b[2J\n\\xff) R 1 (\x07"
    assert site.thread(narrowed.pid)["mask"] == sorted(LITTLE)
    for words in ["status"], ["top"], ["explain", worker.pid], ["explain", narrowed.pid]:
        lines = say(*words).splitlines()
        assert all(line.isprintable() and len(line) <= 80 for line in lines)
        assert isinstance(json.loads(say(*words, "--json"))["threads"], list)
    assert "taskset" in say("status")
    assert "\x1b" not in site.log.read_text()
    narrowed.nap()
    until(lambda: "not busy" in say("explain", narrowed.pid))


def test_a_bad_reload_keeps_the_old_settings_and_says_why(site):
    site.config.write_text(rule("big"))
    worker, other = site.puppet(), site.puppet()
    other.nap()
    daemon = site.start(worker, other)
    until(lambda: mask(worker.pid) == BIG)
    (site.folder / "conf.d").mkdir()
    (drop_in := site.folder / "conf.d" / "10-x.toml").write_text(rule("middle"))
    with pytest.raises(InputError, match=r"10-x.toml: rule\[1\].*old settings stay"):
        site.ask("reload")
    assert "middle" in site.ask("status")["reload_problem"]
    assert mask(worker.pid) == BIG

    drop_in.unlink()
    site.config.write_text(rule("little"))
    daemon.send_signal(signal.SIGHUP)
    until(lambda: mask(worker.pid) == LITTLE)
    assert site.ask("status")["reload_problem"] is None
    site.config.write_text("[daemon]\ndry_run = true\n" + rule("little"))
    assert site.ask("reload")["changed"]
    assert mask(worker.pid) == ALL
    other.end()
    site.config.write_text(rule("little"))
    with pytest.raises(HmpdError, match="needs a restart"):
        site.ask("reload")
    assert site.thread(worker.pid)["wanted"] == "little"


def test_bad_clients_are_answered_or_dropped_and_intervals_go_on(site):
    worker = site.puppet()
    site.start(worker)
    events = follow(site.runtime)
    first = next(events)["sequence"]
    site.connect().sendall(encode({"command": "events"}))  # and never reads
    site.connect().sendall(b'{"protocol": 1, "comm')
    for line, words in (b"\xff\x00\n", "JSON"), (encode({"command": "pause"}), "control socket"):
        client = site.connect()
        client.sendall(line)
        assert words in json.loads(client.recv(4096))["error"]
    (late := site.connect("control")).sendall(encode({"command": "pause", "expires": 1}))
    assert b"expired" in late.recv(4096)
    for _ in range(200):
        with suppress(BlockingIOError):  # the backlog is full
            site.connect()
    assert [next(events)["sequence"] for _ in range(5)] == list(range(first + 1, first + 6))
    assert site.ask("status")["mode"] == "active"


@needs_root
def test_anyone_may_read_and_only_the_daemons_group_may_change(site):
    site.start(site.puppet())
    script = """
import grp, locale, os, pwd, shutil, sys, hmpd.cli.main, hmpd.cli.pause, hmpd.cli.status
for group in map(int, sys.argv[2:]):
    if not os.fork():
        os.setgroups([]), os.setgid(group), os.setuid(65534)
        for command in "status", "pause":
            print("exit", hmpd.cli.main.main([command, "--runtime-dir", sys.argv[1]]), flush=True)
        os._exit(0)
    os.wait()
"""
    command = [sys.executable, "-c", script, site.runtime, str(NOBODY), str(os.getgid())]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    exits = [line for line in done.stdout.splitlines() if line.startswith("exit")]
    assert exits == ["exit 0", "exit 1", "exit 0", "exit 0"]
    assert "permission denied; only root" in done.stderr


def test_a_tight_budget_lengthens_the_interval(site):
    site.config.write_text(PLACES_NOTHING + "[daemon]\ncpu_budget = 0.0001\n")
    site.start(site.puppet())
    state = until(lambda: (s := site.ask("status"))["interval_cause"] == "budget" and s)
    assert state["interval_s"] > 0.05
    assert state["cost"]["cpu_share"] > 0


def test_an_idle_daemon_keeps_off_the_big_cores_until_there_is_work(site):
    site.config.write_text(PLACES_NOTHING + "[daemon]\nidle_interval = 0.5\n")
    worker = site.puppet()
    worker.nap()
    daemon = site.start(worker)
    until(lambda: mask(daemon.pid) == LITTLE)
    worker.do("globals().update(busy=True)")
    until(lambda: mask(daemon.pid) == ALL)


def test_a_policy_that_confines_everything_needs_a_scope():
    settings = Settings(DaemonSettings(classes=CLASSES), LearningSettings(policy="quartile"))
    assert checked_policy(settings, scoped=True).confines_others
    with pytest.raises(HmpdError, match="--pid"):
        checked_policy(settings, scoped=False)
