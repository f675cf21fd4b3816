"""Files that a released hmpd wrote, from the simulated `rk3588`. Add to them; never change them."""

import json
from pathlib import Path

from hmpd.files.stream import read_stream

HERE = Path(__file__).parent


def test_a_model_of_format_1(hmpd):
    shown = json.loads(hmpd("model", "show", HERE / "model-1.npz", "--json").stdout)
    assert (shown["format"], shown["policy"]) == (1, "cmac")
    assert shown["kind"].startswith("Cortex-A76/Cortex-A55 big:1024 little:")
    learned = {lesson["program"]: lesson["speedups"]["big"] for lesson in shown["programs"]}
    assert 1 < learned["graph"] < 2 < 3 < learned["aes-small"]


def test_a_recording_of_format_1(hmpd):
    with (path := HERE / "recording-1.jsonl").open("rb") as file:
        header, *samples = read_stream(file, path.name)
    assert header.model.machine == header.machine
    assert [len(sample.threads) for sample in samples] == [8] * 4
    (ruled,) = (thread.tid for thread in samples[0].threads if thread.program == "graph")

    # What a learner decides may improve between versions, but what a rule decides may not.
    done = hmpd("replay", path)
    replies = [json.loads(line)["affinity"] for line in done.stdout.splitlines()]
    assert [reply[str(ruled)] for reply in replies] == [[0, 1, 2, 3]] * 4
    assert (done.returncode, "model" in done.stderr) == (0, False)
