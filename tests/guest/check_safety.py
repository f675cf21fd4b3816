"""Crashes, and a machine that changes under the service."""

import os
import signal
from pathlib import Path

import pytest
from guest import ALL, BIG, CONF_D, LITTLE, listed, place, reaches, sh, status, unit, until


@pytest.mark.parametrize(
    ("number", "result"), [(signal.SIGKILL, "signal"), (signal.SIGSTOP, "watchdog")]
)
def test_a_dead_or_hung_daemon_ends_with_masks_restored_and_comes_back(pinned, number, result):
    (CONF_D / "rule.toml").unlink()  # so that the next daemon does not pin it again
    os.kill(daemon := int(unit("MainPID")), number)
    until(lambda: unit("SubState") == "auto-restart")
    assert unit("Result") == result
    assert os.sched_getaffinity(pinned) == ALL
    until(lambda: unit("SubState") == "running")
    assert status()["pid"] == int(unit("MainPID")) != daemon


def test_an_idle_daemon_with_a_long_interval_still_feeds_the_watchdog():
    (CONF_D / "rule.toml").write_text("[daemon]\ninterval = 60\nidle_interval = 60\n")
    sh("systemctl reload hmpd")
    daemon, pings = unit("MainPID"), set()
    until(lambda: pings.add(unit("WatchdogTimestampMonotonic")) or len(pings) == 3, seconds=30)
    assert unit("MainPID") == daemon


def set_online(cpus, online):
    for cpu in cpus:
        Path(f"/sys/devices/system/cpu/cpu{cpu}/online").write_text(str(int(online)))


def class_cpus():
    return [set(core["cpus"]) for core in status()["classes"]]


@pytest.mark.parametrize(("gone", "classes"), [({3}, [{2}, LITTLE]), (BIG, [LITTLE])])
def test_cpus_go_offline_and_return(busy, gone, classes):
    place("spinner", "big")
    sh("systemctl reload hmpd")
    reaches(pid := busy(), BIG)
    daemon = unit("MainPID")
    set_online(gone, False)
    try:
        until(lambda: class_cpus() == classes)
        reaches(pid, classes[0])
    finally:
        set_online(gone, True)
    until(lambda: class_cpus() == [BIG, LITTLE])
    reaches(pid, BIG)
    assert unit("MainPID") == daemon
    sh("systemctl stop hmpd")
    assert os.sched_getaffinity(pid) == ALL


def test_a_changing_cpuset_is_followed_and_not_taken_for_the_user(pinned):
    group = Path("/sys/fs/cgroup/confined")
    (group.parent / "cgroup.subtree_control").write_text("+cpuset")
    group.mkdir()
    (group / "cgroup.procs").write_text(str(pinned))
    for cpuset, mask in [("1-3", {1}), ("0-3", LITTLE), ("2-3", BIG), ("1-2", {1})]:
        (group / "cpuset.cpus").write_text(cpuset)
        reaches(pinned, mask)
        if mask == BIG:
            until(lambda: listed(pinned).get("reason") == "cpuset")
    sh("systemctl stop hmpd")
    assert os.sched_getaffinity(pinned) == {1, 2}
    (group / "cpuset.cpus").write_text("0-3")
    assert os.sched_getaffinity(pinned) == ALL


def test_a_users_own_mask_outlasts_the_service(pinned):
    os.sched_setaffinity(pinned, {1, 2})
    until(lambda: listed(pinned).get("reason") == "taken-over")
    sh("systemctl stop hmpd")
    assert os.sched_getaffinity(pinned) == {1, 2}
