"""Files that a released hmpd wrote, from the simulated `rk3588`. Add to them; never change them."""

import json
from pathlib import Path

import pytest

from hmpd.config import Settings
from hmpd.core.loop import Loop
from hmpd.files.model_file import ModelFile
from hmpd.files.stream import read_stream
from hmpd.policy import make_policy

HERE = Path(__file__).parent
MODEL, RECORDING = HERE / "model-1.npz", HERE / "recording-1.jsonl"
LEARNED = {
    "aes-small": 3.50,
    "solver": 3.01,
    "render": 2.35,
    "compress": 2.09,
    "cc1": 2.05,
    "aes-bulk": 1.90,
    "decompress": 1.69,
    "graph": 1.47,
}


def recorded():
    with RECORDING.open("rb") as file:
        return list(read_stream(file, RECORDING.name))


def test_a_model_of_format_1(hmpd):
    shown = json.loads(hmpd("model", "show", MODEL, "--json").stdout)
    assert (shown["format"], shown["policy"]) == (1, "cmac")
    assert shown["kind"].startswith("Cortex-A76/Cortex-A55 big:1024 little:")
    learned = {lesson["program"]: lesson["speedups"]["big"] for lesson in shown["programs"]}
    assert learned == pytest.approx(LEARNED, abs=0.01)


@pytest.mark.parametrize("source", ["file", "recording"])
def test_its_programs_are_known_at_first_sight(source):
    """A changed hash or feature would open the file, and silently find nothing in it."""
    header, first, *_ = recorded()
    policy = make_policy(header.machine, Settings())
    (ModelFile.read(MODEL) if source == "file" else header.model).restore(policy)
    Loop(policy).step(first)
    believed = {t.program: policy.explain(t.tid).speedups["big"] for t in first.threads}
    assert believed == pytest.approx(LEARNED, rel=0.15)  # unknown names miss by 0.24


def test_a_recording_of_format_1(hmpd):
    header, *samples = recorded()
    assert header.model.machine == header.machine
    assert [len(sample.threads) for sample in samples] == [8] * 4
    (ruled,) = (thread.tid for thread in samples[0].threads if thread.program == "graph")

    # What a learner decides may improve between versions, but what a rule decides may not.
    done = hmpd("replay", RECORDING)
    replies = [json.loads(line)["affinity"] for line in done.stdout.splitlines()]
    assert [reply[str(ruled)] for reply in replies] == [[0, 1, 2, 3]] * 4
    assert (done.returncode, "model" in done.stderr) == (0, False)
