import json
import re

import pytest

from hmpd.cli.main import main
from hmpd.config.load import load_settings
from hmpd.config.presets import DEFAULT_IGNORE

TEXT = r"""
daemon = {interval = 0.5, classes = "0", presets = ["media-server"]}
learning = {policy = "kernel", options."a b" = 1e-9}
power.watts.all = 2
rule = [
    {program = "é\"\\\u007f\u202e\U000e0001", user = "root", place = "all"},
    {unit = ["a", "b"], while_busy = ["c"], on_battery = true},
]
"""


@pytest.fixture
def config(tmp_path, capsys):
    def run(text, *words):
        (tmp_path / "h.toml").write_text(text)
        return main(["config", "--config", str(tmp_path / "h.toml"), *words]), *capsys.readouterr()

    return run


def test_what_it_prints_is_the_same_configuration(config, tmp_path):
    status, out, err = config(TEXT)
    (printed := tmp_path / "printed.toml").write_text(out)
    assert (status, err, out.replace("\n", "").isprintable()) == (0, "", True)
    assert load_settings(printed) == load_settings(tmp_path / "h.toml")
    assert all(rule.program in out and rule.reason in out for rule in DEFAULT_IGNORE)


def test_json_with_options_from_the_command_line(config, tmp_path):
    found = json.loads(config(TEXT, "--json", "--policy", "CMAC")[1])
    assert (found["daemon"]["interval"], found["learning"]["policy"]) == (0.5, "cmac")
    assert (found["rule"][0]["user"], found["files"]) == (0, [str(tmp_path / "h.toml")])
    assert len(found["default_ignore"]) == len(DEFAULT_IGNORE)


def test_a_class_of_another_machine_is_only_a_warning(config):
    status, _, err = config('rule = [{program = "xz", place = "big"}]', "--classes", "0")
    assert status == 0 and "would not start" in err and "rule[1]: this machine has no" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('learning.policy = "cmak"', "unknown policy 'cmak'; did you mean 'cmac'?"),
        ("learning.options.discount = 2", "learning.options: discount: expected a number from 0"),
    ],
)
def test_the_policy_checks_its_part(config, text, message):
    status, out, err = config(text)
    assert (status, out) == (2, "") and f"h.toml: {message}" in err


@pytest.mark.parametrize(
    "command",
    ["config", "run --dry-run", "exec true", "compare true", "profile true", "bug-report"],
)
def test_classes_that_do_not_fit_this_machine_are_traced_to_their_file(hmpd, tmp_path, command):
    (tmp_path / "h.toml").write_text('daemon.classes = "8191/0"')
    name, *words = command.split()
    done = hmpd(name, "--config", "h.toml", *words, cwd=tmp_path)
    assert done.returncode == 2
    assert "h.toml: classes: '8191/0' names CPU 8191" in done.stderr


def test_an_absent_user_and_a_shadowed_rule_are_only_warnings(config):
    status, _, err = config('rule = [{user = "absent"},\n{program = "x*"},\n{program = "xz"}]')
    assert status == 0 and "rule[1]: unknown user 'absent'" in err
    assert re.search(r"h.toml:3: the rule never decides, since \S+h.toml:2 matches first", err)
