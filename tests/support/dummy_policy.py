"""A policy whose every decision gives its model away, and files to try it with."""

import io
import json
import subprocess
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from hmpd.cli.main import main
from hmpd.config import LearningSettings, Settings
from hmpd.files.model_file import ModelFile, encode
from hmpd.model import Insight
from hmpd.policy import BUILT_IN
from hmpd.ports import Policy
from tests.support.toy_machine import machine_of

BOARD = machine_of(2, 2)
OTHER_BOARD = replace(BOARD, chip="another")
HEADER = {
    "format": 1,
    "interval_s": 1.0,
    "classes": [
        {"name": "big", "cpus": [0, 1], "capacity": 1024},
        {"name": "little", "cpus": [2, 3], "capacity": 512},
    ],
}
THREAD = {"tid": 7, "pid": 7, "program": "p", "name": "t", "cpu": 0, "run_ns": 9, "wait_ns": 0}


class DummyPolicy(Policy):
    """Counts intervals, and puts threads on the CPU that the count points to."""

    def __init__(self, machine, settings):
        super().__init__(machine, settings)
        self.beads = np.zeros(settings.learning.options.get("beads", 4))

    @property
    def count(self):
        return int(self.beads[0])

    def decide(self, snapshot):
        if any(thread.program == "poison" for thread in snapshot.movable):
            raise RuntimeError("poisoned")
        self.beads[0] += 1
        cpus = sorted(self.machine.cpus)
        cpu = cpus[int(self.beads.sum() + self.settings.learning.seed) % len(cpus)]
        return {thread.tid: frozenset({cpu}) for thread in snapshot.movable}

    def model(self):
        return {"beads": self.beads}

    def restore(self, model):
        self.beads = model["beads"].copy()
        if self.count < 0:
            raise ValueError("a negative count")
        self.beads[1] += self.count > 0  # a model ages between runs

    def explain(self, tid):
        return Insight("<i>counted</i>", {"big": 2.5, "little": 1.0}, 0.5)

    def table_use(self):
        return {"beads": np.count_nonzero(self.beads) / len(self.beads)}


def dummy(count=0, machine=BOARD, **options):
    policy = DummyPolicy(machine, Settings(learning=LearningSettings("dummy", options=options)))
    policy.beads[0] = count
    return policy


def count_in(path):
    saved = ModelFile.read(path)
    return int(saved.arrays_for(dummy(0, saved.machine, **saved.learning.options))["beads"][0])


def forged(beads=None, method=zipfile.ZIP_DEFLATED, **label):
    """A model file with another array (or the bytes of one), or other fields in its label."""
    with zipfile.ZipFile(io.BytesIO(encode(dummy(5)))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["model.json"] = json.dumps(json.loads(members["model.json"]) | label)
    if isinstance(beads, np.ndarray):
        np.save(buffer := io.BytesIO(), beads)
        beads = buffer.getvalue()
    members["beads.npy"] = beads or members["beads.npy"]
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def lines(*items):
    return b"".join(json.dumps(item).encode() + b"\n" for item in items)


def interval(time_s=1, **thread):
    return {"time_s": time_s, "threads": [THREAD | thread]}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(name="cli")
def cli_fixture(monkeypatch, capsys, caplog):
    """Run a command in this process, where it can find the policy `dummy`."""
    monkeypatch.setitem(BUILT_IN, "dummy", f"{__name__}:DummyPolicy")

    def run(*words):
        caplog.clear()
        status = main([*map(str, words)])
        out, err = capsys.readouterr()
        return subprocess.CompletedProcess(words, status, out, err + caplog.text)

    return run
