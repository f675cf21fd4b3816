import json
import os

import numpy as np
import pytest

from hmpd.core import guard as guard_module
from hmpd.core.guard import SCHED_EXT, Guard
from hmpd.model import Reason, Sample
from tests.support.toy_machine import machine_of, thread

MACHINE = machine_of(2, 2)
BIG = frozenset({0, 1})
FREE, NARROWED = thread(1, 0), thread(1, 0, allowed=frozenset({3}))


def screen(guard, *threads, ended=()):
    return guard.screen(Sample(0, 1, threads, ended=frozenset(ended)))


def managing(*threads):
    guard = Guard()
    guard.grant({t.tid: BIG for t in threads}, {t.tid: t for t in threads}, MACHINE)
    return guard


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, None),
        ({"sched_policy": os.SCHED_BATCH}, None),
        ({"sched_policy": os.SCHED_IDLE}, None),
        ({"sched_policy": SCHED_EXT}, None),
        ({"sched_policy": os.SCHED_FIFO}, Reason.REAL_TIME),
        ({"sched_policy": os.SCHED_RR}, Reason.REAL_TIME),
        ({"sched_policy": 6}, Reason.REAL_TIME),
        ({"allowed": BIG}, Reason.NARROWED),
        ({"allowed": BIG, "exempt": Reason.KERNEL_THREAD}, Reason.KERNEL_THREAD),
    ],
)
def test_threads_that_are_not_ours_to_touch(fields, reason):
    assert screen(Guard(), thread(1, 0, **fields)) == ({1: reason} if reason else {}, [])


def test_a_thread_that_arrived_narrowed_is_free_once_it_is_widened():
    screen(guard := Guard(), NARROWED)
    assert screen(guard, FREE) == ({}, [])


@pytest.mark.parametrize("change", [{"allowed": BIG}, {"exempt": Reason.TAKEN_OVER}])
def test_a_thread_that_someone_takes_over_is_let_go_for_good_with_one_notice(change):
    screen(guard := managing(FREE), FREE)
    reasons, (notice,) = screen(guard, FREE._replace(name="a\nb", **change))
    assert (reasons, notice.tid) == ({1: Reason.TAKEN_OVER}, 1)
    assert notice.text.startswith("thread 1 (a\\nb): someone else")
    screen(guard, ended=[2])  # it sleeps, out of view
    assert screen(guard, FREE) == ({1: Reason.TAKEN_OVER}, [])


def test_a_changed_cpuset_is_no_takeover():
    assert screen(managing(FREE), FREE._replace(cpuset=frozenset({1, 2}))) == ({}, [])


def test_a_reused_id_inherits_nothing():
    assert screen(managing(FREE), NARROWED._replace(start_ns=9)) == ({1: Reason.NARROWED}, [])
    screen(guard := managing(FREE), NARROWED)
    assert screen(guard, FREE._replace(start_ns=9), ended=[1]) == ({}, [])
    assert screen(guard, FREE) == ({}, []), "a stream may give no start times"


def test_only_so_many_takeovers_are_remembered(monkeypatch):
    monkeypatch.setattr(guard_module, "MAX_REMEMBERED", 2)
    threads = [thread(tid, 0) for tid in (1, 2, 3)]
    screen(guard := managing(*threads), *(t._replace(allowed=BIG) for t in threads))
    assert list(screen(guard, *threads)[0]) == [2, 3]


def test_masks_are_cut_to_the_machine_and_the_cpuset():
    threads = thread(1, 0), thread(2, 0, cpuset=frozenset({1, 2})), thread(3, 0, cpuset=BIG)
    wanted = {1: {0, 99}, 2: BIG, 3: {2, 3}, 4: BIG}
    assert Guard().grant(wanted, {t.tid: t for t in threads}, MACHINE) == {1: {0}, 2: {1}}


def test_numpys_numbers_from_a_policy_become_plain_ones():
    granted = Guard().grant({np.int64(1): frozenset(np.arange(1))}, {1: FREE}, MACHINE)
    assert json.dumps(granted, default=list) == '{"1": [0]}'
