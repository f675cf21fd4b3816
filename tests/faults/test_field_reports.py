"""What went wrong for users of similar tools, tried on the real daemon and real processes."""

import os
import signal

import pytest

from tests.support.scripted_process import ALL, BIG, LITTLE, mask, needs_two_cpus, until
from tests.support.service import sandbox  # noqa: F401

pytestmark = [pytest.mark.real, needs_two_cpus]

ALL_ON_BIG = 'rule = [{ program = "*", place = "big" }]'


def test_a_users_taskset_outlasts_the_daemon_and_is_logged_once(sandbox):  # noqa: F811
    sandbox.config.write_text(ALL_ON_BIG)
    daemon = sandbox.start(worker := sandbox.program())
    until(lambda: mask(worker.pid) == BIG)
    os.sched_setaffinity(worker.pid, LITTLE)
    sandbox.thread(worker.pid, lambda thread: thread["reason"] == "taken-over")
    intervals = sandbox.ask("status")["intervals"]
    until(lambda: sandbox.ask("status")["intervals"] > intervals + 3)
    daemon.terminate()
    daemon.wait()
    assert mask(worker.pid) == LITTLE
    assert sandbox.log.read_text().count("someone else changed its mask") == 1


def test_a_narrow_mask_stays_through_a_kill_a_restart_and_a_stop(sandbox):  # noqa: F811
    sandbox.config.write_text(ALL_ON_BIG)
    free = sandbox.program()
    narrow = {cpus: sandbox.program("taskset", "-c", *cpus) for cpus in (BIG, LITTLE)}
    for ending in signal.SIGKILL, signal.SIGTERM:
        daemon = sandbox.start(free, *narrow.values())
        until(lambda: mask(free.pid) == BIG)
        for program in narrow.values():
            assert sandbox.thread(program.pid)["reason"] == "narrowed"
        daemon.send_signal(ending)
        daemon.wait()
        assert [mask(program.pid) for program in narrow.values()] == list(narrow)
    assert mask(free.pid) == ALL


def test_a_launchers_child_keeps_the_mask_that_it_chose_and_status_shows_it(sandbox):  # noqa: F811
    sandbox.config.write_text(ALL_ON_BIG)
    sandbox.start(launcher := sandbox.program())
    until(lambda: mask(launcher.pid) == BIG)
    launcher.nap()
    choose = f"time.sleep(0.2), os.sched_setaffinity(0, {set(LITTLE)})"
    game = launcher.number(f"child(lambda: ({choose}, spin()))")
    shown = sandbox.thread(game, lambda thread: thread["skipped"])
    assert (shown["mask"], mask(game)) == (sorted(LITTLE), LITTLE)


def test_a_rule_matches_a_programs_name_and_not_its_arguments(sandbox):  # noqa: F811
    sandbox.config.write_text('rule = [{ program = "encoder", place = "big" }]')
    encoder, shell = sandbox.program(), sandbox.program()
    encoder.do("rename(b'encoder')")
    (log := sandbox.folder / "encoder.log").symlink_to("/dev/zero")
    quiet = "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)"
    cat = shell.number(f"child(lambda: ({quiet}, os.execvp('cat', ['cat', '{log}'])))")
    shell.nap()
    sandbox.start(encoder, shell)
    sandbox.thread(encoder.pid, lambda thread: thread["reason"] == "rule")
    assert sandbox.thread(cat)["reason"] is None
