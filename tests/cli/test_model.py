import json
from types import SimpleNamespace

import numpy as np
import pytest

from hmpd.files.model_file import MAX_MODEL_BYTES, ModelFile, encode
from hmpd.files.store import ModelStore
from tests.support.abacus import (
    BOARD,
    OTHER_BOARD,
    abacus,
    cli_fixture,  # noqa: F401
    contents,
    count_in,
    forged,
)
from tests.support.service import site  # noqa: F401
from tests.support.toy_machine import Toy, machine_of, policy_on


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path / "state")


@pytest.fixture
def model(cli, store, tmp_path, monkeypatch):
    """`hmpd model` on a board whose configured policy is `abacus`."""
    (config := tmp_path / "hmpd.toml").write_text('learning.policy = "abacus"')
    monkeypatch.setattr("hmpd.config.load.DEFAULT_CONFIG", config)
    monkeypatch.setattr("hmpd.cli.model.default_state_dir", lambda: store.folder)
    monkeypatch.setattr(
        "hmpd.service.models.configured_topology", lambda _: SimpleNamespace(machine=BOARD)
    )
    monkeypatch.chdir(tmp_path)
    return lambda *words: cli("model", *words, "--runtime-dir", tmp_path)


def test_one_boards_model_serves_another(model, store, tmp_path):
    ModelStore(tmp_path / "first").save(abacus(8))
    store.save(abacus(3))
    assert model("export", "m.npz", "--state-dir", "first").returncode == 0
    assert json.loads(model("import", "m.npz", "--json").stdout)["set_aside"] == [
        "abacus.replaced-1.npz"
    ]
    assert store.path("abacus").read_bytes() == (tmp_path / "first/abacus.npz").read_bytes()
    assert list(map(count_in, store.set_aside("abacus"))) == [3]


def test_reset_keeps_the_old_model(model, store):
    store.save(abacus(3))
    assert "abacus.reset-1.npz" in model("reset").stdout
    assert not store.load(abacus())
    assert list(map(count_in, store.set_aside("abacus"))) == [3]
    shown = json.loads(model("show", "--json").stdout)
    assert (shown["path"], shown["set_aside"]) == (None, ["abacus.reset-1.npz"])


def test_without_a_model(model, store):
    assert [model(*words).returncode for words in (["show"], ["reset"], ["export", "m"])] == [
        0,
        0,
        1,
    ]
    assert not store.folder.exists()


def test_show_gives_what_cmac_learned(model, store):
    Toy(policy := policy_on(machine_of(1, 1), "cmac"), [0.8, 0.25]).run(30)
    store.save(policy)
    shown = json.loads(model("show", "--policy", "cmac", "--json").stdout)
    learned = {lesson["program"]: lesson["speedups"]["big"] for lesson in shown["programs"]}
    assert learned["p1"] < 2 < learned["p2"]
    text = model("show", store.path("cmac")).stdout
    assert f"{learned['p2']:.2f}x" in text
    assert "big:1024 little:512" in text


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (forged(np.zeros((2, 2))), "wrong shape"),
        (encode(abacus(beads=9)), "wrong shape"),
        (forged(np.full(4, np.nan)), "NaN"),
        (forged(format=2), "format 2"),
        (forged(learning={"policy": "../x"}), "unknown policy"),
        (bytes(MAX_MODEL_BYTES + 1), "16 MiB"),
        (b"text", "not a model"),
        (encode(abacus(8, OTHER_BOARD)), "another kind of machine"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_import_changes_nothing(model, store, tmp_path, data, words):
    store.save(abacus(3))
    before = contents(store.folder)
    (tmp_path / "m.npz").write_bytes(data)
    done = model("import", "m.npz", "--state-dir", store.folder)
    assert (done.returncode, contents(store.folder)) == (2, before)
    assert done.stderr.startswith("hmpd: m.npz")
    assert words in done.stderr


def test_another_machines_model_goes_only_into_a_folder_named_for_it(model, store, tmp_path):
    (tmp_path / "m.npz").write_bytes(encode(abacus(8, OTHER_BOARD)))
    assert model("import", "m.npz").returncode == 2
    assert "would set it aside" in model("import", "m.npz", "--state-dir", "image").stderr
    assert count_in(tmp_path / "image/abacus.npz") == 8


@pytest.mark.real
def test_export_has_a_running_daemon_save_first(site, hmpd):  # noqa: F811
    site.config.write_text("")
    site.start(puppet := site.puppet())
    site.pin(puppet.pid, "big")  # so that it has sampled a thread
    assert not (site.state / "cmac.npz").exists()
    folders = ("--state-dir", site.state, "--runtime-dir", site.runtime)
    done = hmpd("model", "export", site.folder / "m.npz", *folders)
    assert (done.returncode, done.stderr) == (0, "")
    assert ModelFile.read(site.folder / "m.npz").learning.policy == "cmac"
