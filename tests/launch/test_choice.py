import os
import re
import subprocess
import sys

import pytest

from hmpd.errors import InputError
from hmpd.files.shapes import PLAIN, Record, Shape, ShapeStore
from hmpd.launch.choice import given_shape, remembered_shape
from hmpd.launch.state_dir import private_state_dir
from tests.support.commands import machine_of

BOARD, WORDS = machine_of(4, 4), ("serve", "-t{threads}")
SHAPE = Shape(frozenset(range(4)), 3)


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    classes = tuple(core.cpus for core in BOARD.classes)
    named = Record("llm", ("bench",), "/elsewhere", "", classes, SHAPE, {})
    unnamed = named._replace(name=None, command=WORDS, folder=str(tmp_path))
    ShapeStore(tmp_path).remember([named, unnamed])
    return tmp_path


def test_a_name_serves_any_command_and_arguments_only_their_own_folder(state, monkeypatch):
    assert remembered_shape(WORDS, BOARD, state, None) == (SHAPE, ["serve", "-t3"], None)
    monkeypatch.chdir("/")
    assert remembered_shape(WORDS, BOARD, state, "llm") == (SHAPE, ["serve", "-t3"], None)
    assert remembered_shape(WORDS, BOARD, state, None) == (PLAIN, WORDS, None)


def test_a_shape_that_cannot_be_used_says_why_and_the_command_still_runs(state, monkeypatch):
    def why(machine=BOARD, name="llm", threads=8):
        choice = remembered_shape(WORDS, machine, state, name)
        assert choice[:2] == (PLAIN, ["serve", f"-t{threads}"])
        return choice.problem

    assert "tuned on other classes, 0-3/4-7, and this machine has 0-1/2-7" in why(machine_of(2, 6))
    assert "no shape is named 'lmm'" in why(name="lmm")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(2, 8)))
    assert "may use only 2-7" in why(threads=6)
    (state / "shapes.json").write_text("{")
    assert "shapes.json: not JSON" in why(threads=6)
    assert (state / "shapes.json").read_text() == "{"


def test_a_class_is_cut_to_the_callers_mask(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5, 6})
    assert given_shape(WORDS, BOARD, "Little", None)[:2] == (Shape({5, 6}), ["serve", "-t2"])
    with pytest.raises(InputError, match="may use only 5-6"):
        given_shape(WORDS, BOARD, "big", None)
    with pytest.raises(InputError, match="did you mean 'big'"):
        given_shape(WORDS, BOARD, "bog", None)


def test_a_command_of_roots_learns_beside_the_services_model_and_not_over_it(tmp_path, monkeypatch):
    assert private_state_dir(tmp_path) == tmp_path
    monkeypatch.setattr("hmpd.paths.SERVICE_STATE_DIR", tmp_path)
    (tmp_path / "cmac.npz").write_text("the service's")
    own = private_state_dir(tmp_path) / "cmac.npz"
    assert own.read_text() == "the service's"
    (draft := own.with_name("draft")).write_text("its own")
    draft.replace(own)
    assert (private_state_dir(tmp_path) / "cmac.npz").read_text() == "its own"
    assert (tmp_path / "cmac.npz").read_text() == "the service's"


def test_exec_starts_its_command_with_nothing_heavy_loaded(tmp_path):
    words = [
        sys.executable,
        "-Ximporttime",
        "-m",
        "hmpd",
        "exec",
        f"--state-dir={tmp_path}",
        "true",
    ]
    errors = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    imported = set(re.findall(r"\| +(\S+)$", errors, re.MULTILINE))
    assert "hmpd.files.shapes" in imported
    assert not imported & {"numpy", "zmq", "psutil", "logging", "subprocess", "statistics"}
