import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/fewest-misses"


def test_once_installed_it_is_found_by_name_and_places_threads(hmpd, tmp_path):
    pytest.importorskip("hatchling")
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", "pip", *install, EXAMPLE], check=True)

    classes = [
        {"name": "big", "cpus": [1], "capacity": 1024},
        {"name": "little", "cpus": [0], "capacity": 400},
    ]
    threads = [
        {"tid": tid, "pid": tid, "program": "p", "name": "p", "cpu": 0, "run_ns": 10**9}
        | {"wait_ns": 0, "counters": {"little": {"instructions": 1000, "llc_misses": misses}}}
        for tid, misses in ((7, 30), (8, 1))
    ]
    lines = {"format": 1, "interval_s": 1.0, "classes": classes}, {"time_s": 1, "threads": threads}
    words = "replay", "-", "--policy", "fewest-misses", "--state-dir", tmp_path / "models"
    stream = "".join(f"{json.dumps(line)}\n" for line in lines)

    done = hmpd(*words, input=stream, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert json.loads(done.stdout) == {"affinity": {"7": [0], "8": [1]}}
    assert "unknown policy" in hmpd(*words, input=stream).stderr
