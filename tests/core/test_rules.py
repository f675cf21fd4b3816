import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmpd.config import DaemonSettings, Rule, Settings
from hmpd.core.rules import Rules
from tests.support.toy_machine import thread

UNIT = "/system.slice/jellyfin.service/worker"


def match(*rules, default_ignore=True, **fields):
    settings = Settings(DaemonSettings(default_ignore=default_ignore), rule=rules)
    return Rules(settings).match(thread(1, 0)._replace(**fields))


def comm(name):
    return os.fsdecode(name.encode()[:15])


@pytest.mark.parametrize(
    ("rule", "fields", "matches"),
    [
        (Rule(program="encoder"), {"program": "encoder"}, True),
        (Rule(program="encoder"), {"program": "encoder2"}, False),
        (Rule(program="encoder"), {"program": "Encoder"}, False),
        (Rule(program="encoder"), {"program": "cat", "name": "encoder"}, False),
        (Rule(program="x26[45]*"), {"program": "x265\nb"}, True),
        (Rule(program="transmission-daemon"), {"program": "transmission-da"}, True),
        (Rule(program="transmission-daemon"), {"program": "transmission-d"}, False),
        (Rule(program="a视频编码服务"), {"program": comm("a视频编码服务")}, True),
        (Rule(program="\ud800"), {"program": "a"}, False),
        (Rule(thread="enc*"), {"name": "enc:3"}, True),
        (Rule(thread="[pango] fc"), {"name": "[pango] fc"}, True),
        (Rule(user=0), {"uid": 0}, True),
        (Rule(user=0), {"uid": 10}, False),
        (Rule(program="a", user=7), {"program": "a", "uid": 8}, False),
        (Rule(cgroup="/"), {"cgroup": "/"}, True),
        (Rule(cgroup="system.slice/"), {"cgroup": UNIT}, True),
        (Rule(cgroup="/*/jelly*"), {"cgroup": UNIT}, True),
        (Rule(cgroup="/system"), {"cgroup": UNIT}, False),
        (Rule(cgroup="/jellyfin.service"), {"cgroup": UNIT}, False),
        (Rule(unit="jellyfin.service"), {"cgroup": UNIT}, True),
        (Rule(unit="jellyfin"), {"cgroup": UNIT}, True),
        (Rule(unit="*fin"), {"cgroup": UNIT}, True),
        (Rule(unit="system.slice"), {"cgroup": UNIT}, True),
        (Rule(unit="system"), {"cgroup": UNIT}, False),
        (Rule(unit="worker"), {"cgroup": UNIT}, False),
    ],
)
def test_matching(rule, fields, matches):
    assert (match(rule, **fields) is rule) == matches


def test_the_first_match_decides():
    rules = Rule(program="b"), Rule(program="a*", place="big"), Rule(program="a", place="little")
    assert match(*rules, program="a") is rules[1]


@pytest.mark.parametrize(
    "name", ["Game.EXE", "Borderlands3.exe", "Cyberpunk2077.exe", "wineserver", "rr", "hyperfine"]
)
def test_the_default_list_gives_way_to_the_user(name):
    assert match(program=comm(name)).place == "ignore"
    assert match(Rule(program=name), program=comm(name)).place == "learn"
    assert match(program=comm(name), default_ignore=False) is None


@pytest.mark.parametrize("name", ["perfetto", "run.ex", "a.e", "systemd-journal"])
def test_the_default_list_takes_no_others(name):
    assert match(program=name) is None


@given(st.text("[]!^-*?\\&|~./az", min_size=1), st.binary(max_size=15))
def test_any_pattern_can_be_tried_on_any_name(pattern, name):
    text = os.fsdecode(name)
    rules = [Rule(**{key: pattern}) for key in ("program", "cgroup", "unit")]
    assert match(*rules, Rule(thread="*"), program=text, name=text, cgroup=f"/{text}.scope")
