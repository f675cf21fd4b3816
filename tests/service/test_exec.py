import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.puppet import ALL, BIG, mask, needs_two_cpus, until
from tests.support.service import HMPD

pytestmark = [pytest.mark.real, needs_two_cpus]

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
TELLS_SIGNALS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
while (info := signal.sigwaitinfo(signal.valid_signals())).si_signo != signal.SIGTERM:
    print(signal.Signals(info.si_signo).name, "sent" if info.si_pid else "typed", flush=True)
raise SystemExit(3)
"""


def exec_words(site, *command):
    return (*HMPD, "exec", *map(str, site.options()), "--", *map(str, command))


def test_the_command_gets_what_it_would_have_without_hmpd(site):
    script = 'cat; ls /proc/$$/fd; ulimit -Sn; echo "$@"; env | grep -v ^HMPD_ | sort; exit 7'
    command = ("sh", "-c", script, "sh", "--", "--policy", "")
    options = {"input": b"\xff\r\n", "capture_output": True, "env": {"PATH": os.defpath}}
    plain, managed = (
        subprocess.run(words, check=False, **options)
        for words in (command, exec_words(site, *command))
    )
    assert (managed.returncode, managed.stdout) == (7, plain.stdout)


def test_signals_are_as_the_caller_left_them(site):
    words = exec_words(site, "grep", "-E", "Sig(Blk|Ign)", "/proc/self/status")
    shown = subprocess.run(("nohup", *words), capture_output=True, text=True, check=True).stdout
    blocked, ignored = (int(mask, 16) for mask in shown.split()[1::2])
    assert blocked == 0
    assert ignored >> (signal.SIGHUP - 1) & 1
    assert not ignored >> (signal.SIGPIPE - 1) & 1


@pytest.mark.parametrize(
    ("mode", "text", "status"),
    [(None, "", 127), (0o644, "exit 0", 126), (0o755, "exit 5", 5), (0o755, "kill -9 $$", 137)],
)
def test_statuses_are_a_shells(site, mode, text, status):
    script = site.folder / "script"
    if mode:
        script.write_text(text)
        script.chmod(mode)
    assert subprocess.run(exec_words(site, script), check=False).returncode == status


def test_bad_input_runs_nothing(site, hmpd):
    site.config.write_text("[daemon]\nintreval = 1\n")
    done = hmpd("exec", *site.options(), "--", "touch", site.folder / "ran")
    assert done.returncode == 2
    assert "did you mean 'interval'" in done.stderr
    assert not (site.folder / "ran").exists()


def test_a_signal_that_kills_the_command_ends_hmpd_alike_and_leaves_no_folder(site):
    process = site.spawn(*exec_words(site, "sh", "-c", "echo $HMPD_PROGRESS; exec cat"), **PIPES)
    progress = Path(process.stdout.readline().strip())
    assert progress.is_socket()
    assert progress.parent.stat().st_mode & 0o777 == 0o700
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert not progress.parent.exists()


def test_signals_are_passed_on_and_ctrl_c_arrives_once(site):
    keyboard, terminal = pty.openpty()
    words = ("setsid", "--ctty", *exec_words(site, sys.executable, "-c", TELLS_SIGNALS))
    process = site.spawn(*words, **PIPES | {"stdin": terminal})
    assert process.stdout.readline() == "ready\n"
    os.write(keyboard, b"\x03")
    assert process.stdout.readline() == "SIGINT typed\n"
    for number in signal.SIGUSR1, signal.SIGHUP, signal.SIGINT:
        process.send_signal(number)
        assert process.stdout.readline() == f"{number.name} sent\n"
    process.terminate()
    assert (process.stdout.read(), process.wait()) == ("", 3)
    os.close(keyboard)
    os.close(terminal)


def test_orphans_are_managed_and_are_released_when_the_command_ends(site):
    site.config.write_text('[[rule]]\nprogram = "*"\nplace = "big"\n')
    command = ("sh", "-c", "(yes >/dev/null & echo $!); read line")
    process = site.spawn(*exec_words(site, *command), **PIPES)
    orphan = int(process.stdout.readline())
    try:
        until(lambda: mask(orphan) == BIG)
        assert mask(process.pid) == ALL
        process.communicate("\n")
        assert (process.returncode, mask(orphan)) == (0, ALL)
    finally:
        os.kill(orphan, signal.SIGKILL)


def test_the_command_outlives_a_failure_of_hmpd(site):
    site.config.write_text('[[rule]]\nprogram = "*"\nplace = "big"\n')
    failing = """
import sys, hmpd.cli.main
from hmpd.linux.backend import LinuxBackend
apply = LinuxBackend.apply
def fail(backend, masks):
    apply(backend, masks)
    assert not masks
LinuxBackend.apply = fail
sys.exit(hmpd.cli.main.main())
"""
    script = "trap 'exit 4' TERM; echo $$; while :; do :; done"
    words = (sys.executable, "-c", failing, *exec_words(site, "sh", "-c", script)[len(HMPD) :])
    process = site.spawn(*words, stderr=subprocess.PIPE, **PIPES)
    command = int(process.stdout.readline())
    try:
        assert any("goes on without it" in line for line in process.stderr)
        assert mask(command) == ALL
    finally:
        process.terminate()
    assert process.wait() == 4
