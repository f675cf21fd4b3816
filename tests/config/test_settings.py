import dataclasses
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hmpd import schema
from hmpd.config import LearningSettings, PowerSettings, Rule, Settings
from hmpd.config.load import load_settings
from hmpd.config.presets import DEFAULT_IGNORE
from hmpd.errors import InputError
from hmpd.policy.cmac.tuning import Options
from tests.support.toy_machine import machine_of

ROOT = Path(__file__).parents[2]
SHIPPED = (ROOT / "hmpd.toml").read_text()


def keys(kind):
    return [field.name for field in dataclasses.fields(kind) if field.compare]


def uncommented(pattern):
    return tomllib.loads(re.sub(pattern, "", SHIPPED, flags=re.MULTILINE))


def test_the_shipped_file_changes_nothing():
    assert load_settings(ROOT / "hmpd.toml") == Settings()


def test_the_shipped_file_shows_every_default_truly():
    defaults = Settings(learning=LearningSettings(options=schema.plain(Options())))
    assert uncommented(r"^#(?=\w)") | {"rule": []} == schema.plain(defaults)


def test_its_examples_are_valid_and_cover_the_keys_without_a_default():
    data = uncommented(r"^#(?=\w|   )")
    schema.read(Settings, data, "hmpd.toml")
    for section in keys(Settings):
        table = data[section][0] if section == "rule" else data[section]
        assert set(table) == set(keys(Rule if section == "rule" else getattr(Settings(), section)))


def test_the_manual_lists_the_default_ignore_list():
    manual = (ROOT / "docs/rules.md").read_text()
    assert [rule.program for rule in DEFAULT_IGNORE if f"`{rule.program}`" not in manual] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('daemon.classes = "4-7/0-4"', "classes: '4-7/0-4' puts CPU 4 in two classes"),
        ('daemon.classes = "0/1/2/3/4/5/6/7/8"', "has more than 8 classes"),
        ('daemon.policy = "cmac"', "the key 'policy' does not belong here, but under [learning]"),
        ("power.watts.litle = 1", "watts: unknown class 'litle'; did you mean 'little'?"),
        ('rule = [{place = "big"}]', "rule[1]: it matches nothing"),
        ('rule = [{unit = "a", place = "bgi"}]', "unknown place 'bgi'; did you mean 'big'?"),
        ('rule = [{program = " "}]', "rule[1]: program must have 1 to 256 characters"),
        ("rule = [{user = -1}]", "rule[1]: user: -1 is no uid"),
    ],
)
def test_bad_settings(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        schema.read(Settings, tomllib.loads(text), "h.toml")


@pytest.mark.parametrize(
    ("given_settings", "message"),
    [
        (
            Settings(rule=(Rule("a", place="middle", origin="h.toml: rule[4]"),)),
            "h.toml: rule[4]: this machine has no class 'middle', only 'big', 'little'",
        ),
        (
            Settings(power=PowerSettings({"all": 1}), origins={"power.watts": "h.toml"}),
            "h.toml: power.watts: this machine has no class 'all'",
        ),
        (
            Settings(
                learning=LearningSettings(objective="efficiency"), power=PowerSettings({"big": 1})
            ),
            "[power.watts]; it has none for little",
        ),
    ],
)
def test_settings_that_do_not_fit_the_machine(given_settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        given_settings.check_against(machine_of(1, 1))


WORDS = st.sampled_from(["big", "learn", "0/1", "efficiency", "none", "0", "²", "٣"]) | st.text()
SCALARS = WORDS | st.booleans() | st.integers() | st.floats() | st.floats(0, 1) | st.dates()
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(WORDS, SCALARS, max_size=2)
PLACES = [
    (section, key)
    for section in keys(Settings)
    for key in keys(Rule if section == "rule" else getattr(Settings(), section))
]


@settings(max_examples=600)
@given(st.sampled_from(PLACES), VALUES)
def test_any_value_is_refused_by_its_place_or_survives_a_round_trip(place, value):
    section, key = place
    table = [{"program": "p", key: value}] if section == "rule" else {key: value}
    try:
        found = schema.read(Settings, {section: table}, "h.toml")
    except InputError as error:
        assert str(error).startswith(f"h.toml: {section}") and key in str(error)
    else:
        assert schema.read(Settings, schema.plain(found), "h.toml") == found


@given(st.data())
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, data):
    whole = re.sub(r"(?m)^#(?=\w|   (?!user))|^# .*\n", "", SHIPPED).encode()
    start = data.draw(st.integers(0, len(whole)))
    damage, lost = data.draw(st.binary(max_size=3)), data.draw(st.integers(0, 9))
    path = tmp_path_factory.getbasetemp() / "damaged.toml"
    path.write_bytes(whole[:start] + damage + whole[start + lost :])
    try:
        assert 0.01 <= load_settings(path).daemon.interval <= 60
    except InputError as error:
        assert str(error).startswith(f"{path}: ")
