import json

from tests.support.sysfs_trees import CPU, chip, lay_out

FILES = chip(capacity=[1024, 1024, 400], siblings=["0-1", "0-1", 2], l3=["0-2"] * 3)


def test_json(hmpd, tmp_path):
    shown = json.loads(hmpd("topology", "--root", lay_out(tmp_path, FILES), "--json").stdout)
    assert [(c["name"], c["cpus"]) for c in shown["classes"]] == [("big", [0, 1]), ("little", [2])]
    assert shown["cpus"][1]["siblings"] == [0, 1]
    assert shown["cpus"][1]["caches"] == [{"level": 3, "cpus": [0, 1, 2]}]


def test_text_fits_and_is_escaped(hmpd, tmp_path):
    files = chip(khz=[3000, 2000] * 48, siblings=[f"{n % 48},{n % 48 + 48}" for n in range(96)])
    files |= {f"{CPU}/isolated": 5, "proc/cpuinfo": "processor: 0\nmodel name: \x1b[2Jchip"}
    text = hmpd("topology", "--root", lay_out(tmp_path, files)).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "\\x1b[2Jchip" in text
    assert "cpuinfo_max_freq 3000 / 2000" in text
    assert "5 (never pinned to)" in text


def test_a_folder_without_cpus_is_bad_input(hmpd, tmp_path):
    done = hmpd("topology", "--root", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert str(tmp_path) in done.stderr
