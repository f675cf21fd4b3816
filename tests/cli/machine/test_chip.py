import json
from pathlib import Path

import pytest
from pytest import approx

from hmpd.config import PowerSettings
from hmpd.linux.topology import read_topology
from hmpd_sim import capture, load_chip, load_scenario
from hmpd_sim.world.workload import slow_speed, stages_of
from tests.support.dummy_policy import cli_fixture  # noqa: F401
from tests.support.sysfs_trees import CPU, chip, lay_out

CHECKOUT = Path(__file__).parents[3]
MODEL = CHECKOUT / "tests/formats/model-1.npz"
RK3588 = chip(
    part=[0xD05] * 4 + [0xD0B] * 4,
    capacity=[414] * 4 + [1024] * 4,
    khz=[1800000] * 4 + [2400000] * 4,
    l3=["0-7"] * 8,
) | {f"{CPU}/cpu{n}/cache/index3/size": "3072K" for n in range(8)}


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hmpd.toml").write_text("[power.watts]\nbig = 1.0\nlittle = 0.4")
    own = ("--config", "hmpd.toml", "--state-dir", "state", "--runtime-dir", "run")
    return lambda files, *words: cli("chip", "--root", lay_out(tmp_path, files), *own, *words)


def test_with_no_model_the_chip_is_the_kernels(run, tmp_path):
    done = run(RK3588)
    (tmp_path / "chip.toml").write_text(done.stdout)
    made = load_chip("chip.toml")
    assert made.machine == read_topology(tmp_path).machine
    assert (made.caches[0].mb, made.watts) == (3, {"big": 1.0, "little": 0.4})
    assert "no program has been learned" in done.stderr


def test_the_chip_has_the_models_usual_speed_and_names_no_program(run):
    assert run(RK3588, "--model", MODEL, "-o", "chip.toml").stderr == ""
    # The model's eight speedups have a geometric mean of 2.17, and the clocks a ratio of 0.75.
    assert load_chip("chip.toml").classes[1].relative_ipc == approx(1 / 2.17 / 0.75, abs=0.01)
    assert "solver" not in Path("chip.toml").read_text()


def test_a_scenario_tests_rules_on_the_learned_programs(run, cli):
    run(RK3588, "--model", MODEL, "--scenario", "-o", "board.toml")
    scenario = load_scenario("board.toml")
    speedups = {
        p.name: 1 / slow_speed(stages_of(scenario.program[p.program], scenario.chip))
        for p in scenario.process
    }
    assert (speedups["aes-small"], speedups["graph"]) == approx((3.50, 1.47), abs=0.02)
    for place, status in ("big", 0), ("little", 1):
        rules = (f'[[rule]]\nprogram = "{n}"\nplace = "{place}"\n' for n in ("aes-small", "solver"))
        Path("rules.toml").write_text("".join(rules))
        words = ("--config", "rules.toml", "--policy", "kernel", "--duration", 30, "--seed", "1-4")
        assert cli("sim", "board.toml", *words, "--at-least", 1).returncode == status


def test_another_machines_model_is_not_used(run):
    done = run(chip(capacity=[400, 1024]), "--model", MODEL)
    assert "relative_ipc" not in done.stdout
    assert "another kind of machine" in done.stderr


def test_a_folder_that_is_absent(run):
    done = run(RK3588, "-o", "absent/chip.toml")
    assert (done.returncode, "absent/chip.toml: No such file" in done.stderr) == (2, True)


def test_hostile_names_stay_text(tmp_path):
    machine = read_topology(lay_out(tmp_path, RK3588)).machine
    names = ['a"\n[chip]', "\udcff\x1b[2J\x7f", "Render", "render", "漢\\"]
    speedups = {"big": 1e9, "little": 1}
    listed = [{"program": n, "uid": 0, "speedups": speedups, "confidence": 1} for n in names]
    text = capture.scenario_file(machine, capture.lessons_from(machine, listed))
    (path := tmp_path / "board.toml").write_text(text)
    assert text.replace("\n", "").isprintable()
    assert [process.name for process in load_scenario(path).process][2:] == names[2:]


def test_every_real_machine_loads_in_the_simulator(tmp_path, shared):
    for dump in shared.glob("topologies/*.json"):
        files = {n.lstrip("/"): text for n, text in json.loads(dump.read_text())["files"].items()}
        topology = read_topology(lay_out(tmp_path / dump.stem, files))
        text = capture.scenario_file(topology.machine, (), PowerSettings(), topology.cache_mb())
        (path := tmp_path / "board.toml").write_text(text)
        assert load_scenario(path).chip.machine.kind == topology.machine.kind, dump.stem
