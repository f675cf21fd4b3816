import pytest

from hmpd.config import LearningSettings, Settings
from hmpd.errors import HmpdError, InputError
from hmpd.policy import BUILT_IN, ENTRY_POINT_GROUP, find_policy, make_policy
from hmpd.ports import Policy
from tests.support.toy_machine import machine_of

PLUG_INS = """
from hmpd.ports import Policy
class Mine(Policy): pass
class Stillborn(Policy):
    def __init__(self, *_): raise KeyError("oops")
"""
POINTS = {
    "Mine": "Mine",
    "cmac": "Mine",
    "stillborn": "Stillborn",
    "gone": "Gone",
    "odd": "__doc__",
}


@pytest.fixture
def plug_ins(tmp_path, monkeypatch):
    (tmp_path / "plugs.py").write_text(PLUG_INS)
    (about := tmp_path / "plugs-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: plugs\nVersion: 1\n")
    lines = [f"[{ENTRY_POINT_GROUP}]", *(f"{name} = plugs:{to}" for name, to in POINTS.items())]
    (about / "entry_points.txt").write_text("\n".join([*lines, "torn = torn:Torn"]))
    monkeypatch.syspath_prepend(tmp_path)


def made(name, **options):
    origins = {"learning.policy": "a.toml", "learning.options": "b.toml"}
    settings = Settings(learning=LearningSettings(name, options=options), origins=origins)
    return make_policy(machine_of(1, 3), settings)


def test_each_built_in_name_is_a_policy_of_its_own():
    assert len({type(made(name)) for name in BUILT_IN}) == len(BUILT_IN)
    assert type(made("Kernel")) is Policy


def test_a_plug_in_is_found_but_cannot_displace_a_built_in(plug_ins):
    assert [find_policy(name).__name__ for name in ("mine", "cmac")] == ["Mine", "Cmac"]


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [
        ("mien", 2, "a.toml: unknown policy 'mien'; did you mean 'mine'"),
        ("oracle", 2, "a.toml: the policy 'oracle' needs hidden state"),
        ("gone", 1, "cannot load the policy 'gone'"),
        ("odd", 1, "is not a hmpd.ports.Policy"),
        ("stillborn", 1, "the policy 'stillborn' failed to start: KeyError"),
    ],
)
def test_a_policy_that_cannot_be_had(plug_ins, name, status, message):
    with pytest.raises(HmpdError, match=message) as caught:
        made(name)
    assert caught.value.status == status


def test_a_plug_in_that_fails_shows_where(plug_ins, tmp_path):
    with pytest.raises(HmpdError, match=r'plugs.py", line 5, in __init__'):
        made("stillborn")
    (tmp_path / "torn.py").write_text("\nimport absent_module")
    with pytest.raises(HmpdError, match=r'torn.py", line 2, in <module>'):
        made("torn")


def test_a_bad_option_names_its_file():
    with pytest.raises(InputError, match=r"^b\.toml: learning\.options: .* mean 'discount'"):
        made("cmac", discont=0)
