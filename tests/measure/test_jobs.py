import os
import resource
import signal
import subprocess
import sys
from itertools import count

import psutil
import pytest

from hmpd.errors import HmpdError
from hmpd.linux.topology import read_topology
from hmpd.measure.jobs import Command, run_jobs
from hmpd.measure.pauses import Pause, without_a_pause
from hmpd.measure.session import measuring
from tests.support.scripted_process import until

pytestmark = pytest.mark.real


@pytest.fixture
def run():
    with measuring(read_topology().machine) as caller:
        yield lambda line, **more: run_jobs([Command.shell(line)], caller, "all", **more)[0]


def test_what_hmpd_does_to_itself_does_not_reach_the_command(run):
    before = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft - 1, hard))
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    try:
        output = run(
            "ulimit -Sn; grep 'file locks' /proc/$$/limits; exec grep SigBlk /proc/$$/status"
        )
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGUSR1})
    words = output.output.split()
    assert (words[0], words[4], int(words[-1], 16)) == (str(soft), "unlimited", 0)


def test_the_time_limit_ends_even_a_detached_process_that_ignores_sigterm(
    run, monkeypatch, tmp_path
):
    monkeypatch.setattr("hmpd.measure.jobs.GRACE_S", 0.2)
    os.mkfifo(fifo := tmp_path / "fifo")
    line = f"(trap '' TERM; setsid sleep 99 & echo $! > {fifo}) & cat {fifo}; sleep 99"
    outcome = run(line, limit_s=0.5)
    assert outcome.cut_short
    assert not psutil.pid_exists(int(outcome.output))


def test_what_outlives_a_sound_run_is_ended_only_on_request(run):
    kept = psutil.Process(int(run("sleep 99 & echo $!").output))
    try:
        assert not psutil.pid_exists(int(run("sleep 99 & echo $!", leave_nothing=True).output))
        assert kept.status() != psutil.STATUS_ZOMBIE
    finally:
        kept.kill()
        kept.wait()


def test_a_suspend_discards_the_run_and_says_so(run, monkeypatch, caplog):
    readings = iter([0, 60, 60, 60])
    monkeypatch.setattr("hmpd.measure.pauses.time_suspended_s", lambda: next(readings))
    assert without_a_pause(lambda: run("true")).pause is None
    assert caplog.messages == ["a run was discarded, since the machine was suspended"]
    monkeypatch.setattr("hmpd.measure.pauses.time_suspended_s", count().__next__)
    with pytest.raises(HmpdError, match="5 runs in a row"):
        without_a_pause(lambda: run("true"))


def test_a_command_that_was_stopped_is_noticed(run):
    waker = "until grep -q 'T (stop' /proc/$$/status; do :; done; sleep 0.3; kill -CONT $$"
    assert run(f"({waker}) & kill -STOP $$").pause is Pause.STOPPED


@pytest.mark.parametrize("words", [["compare", "--runs=2", "--warmup=0"], ["tune", "--max-runs=6"]])
def test_ctrl_z_stops_the_command_too_and_discards_its_run(tmp_path, words):
    told = tmp_path / "told"
    script = (
        f"test -e {told} && exit; echo $$ > {told}; until test -e {told}.go; do sleep 0.01; done"
    )
    command = [sys.executable, "-m", "hmpd", *words, f"--state-dir={tmp_path}", "sh", "-c", script]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, process_group=0, **pipes) as process:
        job = psutil.Process(int(until(lambda: told.exists() and told.read_text())))
        process.send_signal(signal.SIGTSTP)
        os.waitpid(process.pid, os.WUNTRACED)
        try:  # a shell that has just forked waits for its child in a state of its own
            until(lambda: any(p.status() == psutil.STATUS_STOPPED for p in (job, *job.children())))
        finally:
            told.with_suffix(".go").touch()
            process.send_signal(signal.SIGCONT)
        assert process.stderr.read().count("a run was discarded, since it was stopped") == 1
    assert process.returncode == 0
