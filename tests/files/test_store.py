import fcntl
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from hmpd.config import LearningSettings, Settings
from hmpd.errors import HmpdError, InputError
from hmpd.files.model_handover import next_policy
from hmpd.files.store import ModelStore
from hmpd.ports import Policy
from tests.support.dummy_policy import BOARD, OTHER_BOARD, contents, count_in, dummy, forged
from tests.support.toy_machine import machine_of

SAVER = """
import pathlib, sys, time
from hmpd.files.store import ModelStore
from tests.support.dummy_policy import dummy
store, policy = ModelStore(pathlib.Path(sys.argv[1])), dummy(int(sys.argv[2]), beads=50_000)
store.save(policy)
print(flush=True)
while True:
    time.sleep(0.002)
    store.save(policy)
"""


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path)


def loaded(store, *args, **options):
    policy = dummy(0, *args, **options)
    return policy.count if store.load(policy) else None


def test_it_remembers_in_a_private_file(tmp_path):
    store = ModelStore(folder := tmp_path / "new" / "state")
    assert loaded(store) is None
    assert not folder.exists()
    store.save(dummy(3))
    assert loaded(ModelStore(folder)) == 3
    assert [(p.name, p.stat().st_mode & 0o777) for p in folder.iterdir()] == [("dummy.npz", 0o600)]


def test_a_policy_that_learns_nothing_leaves_no_file(store):
    store.save(Policy(BOARD, Settings(learning=LearningSettings("kernel"))))
    assert contents(store.folder) == {}


def test_each_damaged_model_is_kept(store, caplog):
    wrecks = [b"", b"rubbish", forged(np.full(4, np.nan)), forged(np.full(4, -1.0))]
    for wreck in wrecks:
        store.path("dummy").write_bytes(wreck)
        assert loaded(store) is None
    assert contents(store.folder) == {
        f"dummy.damaged-{number}.npz": wreck for number, wreck in enumerate(wrecks, 1)
    }
    assert "NaN or an infinity); set aside as dummy.damaged-3.npz" in caplog.text


def test_a_model_returns_with_its_kind_of_machine(store, caplog):
    store.save(dummy(3))
    assert loaded(store, OTHER_BOARD) is None
    assert "another kind of machine" in caplog.text
    store.save(dummy(8, OTHER_BOARD))
    for _ in range(3):
        assert (loaded(store), loaded(store, OTHER_BOARD)) == (3, 8)
    assert len(contents(store.folder)) == 2


def test_a_model_returns_with_its_settings(store):
    store.save(dummy(3))
    assert (loaded(store, beads=9), loaded(store)) == (None, 3)


def test_saving_never_writes_over_another_kind(store):
    store.save(dummy(3))
    ModelStore(store.folder).save(dummy(8, OTHER_BOARD))
    store.save(dummy(4))
    assert sorted(map(count_in, store.folder.iterdir())) == [4, 8]


def test_a_newer_format_is_left_alone(store, caplog):
    store.path("dummy").write_bytes(newer := forged(format=2))
    assert loaded(store) is None
    store.save(dummy(3))
    assert contents(store.folder) == {"dummy.npz": newer}
    assert "has format 2" in caplog.text


def test_a_failed_save_leaves_the_last_model(store, monkeypatch):
    def full(_):
        raise OSError(28, os.strerror(28))

    store.save(dummy(3))
    before = contents(store.folder)
    with pytest.raises(HmpdError, match="NaN"):
        store.save(dummy(np.nan))
    monkeypatch.setattr(os, "fsync", full)
    for write in (store.save, store.replace):
        with pytest.raises(HmpdError, match=r"dummy\.npz: No space left"):
            write(dummy(4))
    assert contents(store.folder) == before


def test_a_reset_needs_no_room_and_a_daemon_notices_each(store):
    store.save(dummy(3))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for expected in (["dummy.reset-1.npz"], []):
        (daemons := ModelStore(store.folder)).load(policy := dummy())
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            kept = store.reset("dummy")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert [path.name for path in kept] == expected
        assert daemons.superseded(policy)


def test_what_another_process_saved_meanwhile_is_kept(store, monkeypatch):
    monkeypatch.setattr("hmpd.files.store.MAX_OVERTAKEN", 2)
    other = ModelStore(store.folder)
    assert loaded(store) is loaded(other) is None
    store.save(dummy(1))
    store.save(dummy(2))
    assert store.set_aside("dummy") == []
    for count, saver in enumerate((other, store, other), 3):
        saver.save(dummy(count))
    assert list(map(count_in, store.set_aside("dummy", "overtaken"))) == [4, 3]
    assert loaded(store) == 5


def test_a_stuck_lock_does_not_hang_the_daemon(store, monkeypatch):
    monkeypatch.setattr("hmpd.files.state_dir.LOCK_PATIENCE_S", 0.02)
    store.save(dummy(3))
    holder = os.open(store.folder, os.O_RDONLY)
    try:
        fcntl.flock(holder, fcntl.LOCK_EX)
        with pytest.raises(HmpdError, match="locked"):
            store.save(dummy(4))
    finally:
        os.close(holder)
    assert loaded(store) == 3


def test_a_file_is_no_state_directory():
    with pytest.raises(InputError, match="is a file"):
        ModelStore(Path(__file__))


def test_rival_savers_and_kills_never_spoil_it(store):
    savers = [
        subprocess.Popen(
            [sys.executable, "-c", SAVER, store.folder, count],
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
        )
        for count in ("1", "2")
    ]
    try:
        assert [saver.stdout.readline() for saver in savers] == [b"\n", b"\n"]
        pauses = random.Random(0)
        for _ in range(40):  # a stopped process leaves on disk just what a killed one would
            time.sleep(pauses.uniform(0, 0.01))
            for saver in savers:
                saver.send_signal(signal.SIGSTOP)
            assert count_in(store.path("dummy")) in (1, 2)
            for saver in savers:
                saver.send_signal(signal.SIGCONT)
    finally:
        for saver in savers:
            saver.kill()
            saver.communicate()
    store.save(dummy(3, beads=50_000))
    overtaken = store.set_aside("dummy", "overtaken")
    assert set(map(count_in, overtaken)) <= {1, 2}
    assert set(store.folder.iterdir()) == {store.path("dummy"), *overtaken}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to give a folder to another user")
def test_what_root_writes_belongs_to_the_folders_owner(store):
    os.chown(store.folder, 4321, 4322)
    store.save(dummy(3))
    store.replace(dummy(4))
    assert {(p.stat().st_uid, p.stat().st_gid) for p in store.folder.iterdir()} == {(4321, 4322)}


def test_reload_and_lost_cpus_keep_the_model_in_memory(store):
    new = dummy(0, machine_of(1, 2))
    assert next_policy(dummy(3), new, store)
    assert (new.count, contents(store.folder)) == (3, {})


def test_a_cluster_goes_offline_and_comes_back(store):
    assert not next_policy(dummy(3), alone := dummy(0, machine_of(2)), store)
    assert next_policy(alone, whole := dummy(), store)
    assert whole.count == 3


@pytest.mark.parametrize("saved_before", [False, True])
@pytest.mark.parametrize(
    ("order", "count"), [(lambda s: s.replace(dummy(8)), 8), (lambda s: s.reset("dummy"), 0)]
)
def test_a_running_daemon_gives_way_to_import_and_reset(store, saved_before, order, count):
    store.load(running := dummy(3))
    if saved_before:
        store.save(running)
    assert not store.superseded(running)
    order(ModelStore(store.folder))
    before = contents(store.folder)
    store.save(running)
    assert store.superseded(running)
    assert contents(store.folder) == before
    next_policy(running, new := dummy(), store)
    assert (new.count, store.superseded(new)) == (count, False)


def test_reset_also_covers_models_that_wait_for_their_machine(store):
    store.save(dummy(3))
    store.save(dummy(8, OTHER_BOARD))
    assert sorted(map(count_in, store.reset("dummy"))) == [3, 8]
    assert (loaded(store), loaded(store, OTHER_BOARD)) == (None, None)
