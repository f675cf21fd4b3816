import json

import numpy as np
import pytest

from hmpd.cli.main import main

TWO = "one-big-one-little"
TWO_MIXES = ("--mix", "mcf,lbm", "--mix", "Namd, bzip2")


@pytest.fixture
def train(tmp_path, capsys):
    def run(*words, steps=50):
        common = ["--steps", str(steps), "--state-dir", str(tmp_path / "models"), "--json"]
        assert main(["train", *map(str, words), *common]) == 0
        report = json.loads(capsys.readouterr().out)
        with np.load(report["model"]) as saved:
            return report, dict(saved)

    return run


def test_neural_learns_which_program_gains_more(train):
    report, _ = train(TWO, "--mix", "bzip2,lbm", "--episodes", 2, steps=500)
    (trial,) = report["trials"]
    assert (report["policy"], report["mode"]) == ("neural", "iterative")
    assert trial["trained"] == pytest.approx(trial["oracle"], rel=0.01)


def test_iterative_goes_on_from_the_saved_model_and_online_does_not(train, tmp_path):
    _, first = train(TWO, "--episodes", 2)
    report, second = train(TWO, "--episodes", 2)
    assert report["resumed"]
    assert second["steps"] == pytest.approx(2 * first["steps"], rel=0.2)
    report, online = train(TWO, "--mode", "online")
    assert (report["resumed"], len(report["episodes"])) == (False, 1)
    assert online["steps"] < 50
    assert len(list(tmp_path.glob("models/neural.replaced-*.npz"))) == 1


@pytest.mark.parametrize("policy", ["tiles", "neural", "quartile", "cmac"])
def test_offline_trains_on_each_mix_in_turn(train, policy):
    report, _ = train(TWO, *TWO_MIXES, "--policy", policy, "--episodes", 2)
    assert (report["mode"], len(report["episodes"])) == ("offline", 4)
    assert [trial["scenario"] for trial in report["trials"]] == ["mcf lbm", "namd bzip2"]


def test_an_ensemble_loads_under_the_option_that_it_names(train, tmp_path):
    report, model = train(TWO, *TWO_MIXES, "--mode", "ensemble", "--episodes", 1)
    assert report["options"]["members"] == 2
    assert not np.array_equal(model["output"][:, 0], model["output"][:, 1])
    config = tmp_path / "hmpd.toml"
    config.write_text('[learning]\npolicy = "neural"\noptions = { members = 2 }\n')
    assert train(TWO, "--config", config, "--episodes", 1)[0]["resumed"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([TWO, "--mix", "mfc,lbm"], "did you mean 'mcf'?"),
        ([TWO, "--policy", "sampling"], "learns nothing"),
        ([TWO, "--mode", "ensemble"], "takes several"),
        ([TWO, "--mode", "online", "--episodes", "3"], "--steps"),
        ([TWO, *TWO_MIXES, "--mode", "ensemble", "--policy", "cmac"], "only tiles and neural"),
        ([TWO, "router"], "different kinds of machine"),
        ([TWO, "--steps", "100000000"], "past the limit"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(words, message, tmp_path, capsys):
    assert main(["train", *words, "--state-dir", str(tmp_path / "models")]) == 2
    assert message in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
