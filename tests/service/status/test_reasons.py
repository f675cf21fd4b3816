import pytest

from hmpd.config import Rule, Settings
from hmpd.core.loop import Loop
from hmpd.model import Insight, Reason, Sample
from hmpd.ports import Policy
from hmpd.service.status.reasons import why
from tests.support.toy_machine import machine_of, thread

RULES = (
    Rule(thread="quiet", place="ignore", reason="it is\x1b timed", origin="/etc/x.toml: rule[1]"),
    Rule(thread="loud", place="big", origin="/etc/x.toml: rule[2]"),
)
SERVICE = "/system.slice/web.service"
LITTLE = frozenset({2, 3})


def explained(policy=Policy, paused=False, **fields):
    loop = Loop(policy(machine_of(2, 2), Settings(rule=RULES)))
    subject = thread(1, 2)._replace(**fields)
    return why(subject, loop.step(Sample(0.0, 1.0, [subject], paused=paused)), loop)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"allowed": LITTLE}, "to 2-3 by taskset"),
        ({"allowed": LITTLE, "cgroup": SERVICE}, "CPUAffinity= in web.service"),
        ({"cpuset": LITTLE, "cgroup": SERVICE}, "CPUs 2-3 by AllowedCPUs= in web.service"),
        ({"cpuset": LITTLE, "cgroup": f"/docker/{'1f' * 32}"}, "--cpuset-cpus"),
        ({"cpuset": LITTLE, "cgroup": "/jobs"}, "cpuset.cpus in the cgroup /jobs"),
        ({"cpuset": LITTLE, "name": "loud"}, "rules out big"),
        ({"sched_policy": 1}, "SCHED_FIFO, by chrt"),
        ({"name": "quiet"}, r"(/etc/x.toml: rule[1]) says to leave it alone: it is\x1b timed."),
        ({"name": "loud"}, "(/etc/x.toml: rule[2]) says to hold it on big."),
        ({"name": "loud", "paused": True}, "hmpd resume"),
        ({"program": "perf"}, "the default ignore list"),
        ({"pin": "little"}, "`hmpd pin` holds it on little"),
        ({"exempt": Reason.REFUSED}, "CAP_SYS_NICE"),
    ],
)
def test_the_users_own_setting_is_named(fields, words):
    assert words in explained(**fields)


def test_every_reason_has_a_sentence_of_its_own():
    sentences = {explained(exempt=r, name="quiet" if r == "ignored" else "loud") for r in Reason}
    assert len(sentences) == len(Reason)
    assert not any("left alone (" in sentence for sentence in sentences)


def test_the_policy_speaks_for_its_own_threads_unless_it_cannot():
    class Talkative(Policy):
        def explain(self, tid):
            return Insight("It gains most.")

    class Broken(Policy):
        def explain(self, tid):
            raise KeyError(tid)

    assert explained(Talkative) == "It gains most."
    assert "leaves it to the kernel" in explained(Broken)


def test_a_weight_and_a_condition_are_named_with_the_rules_line():
    rule = Rule("p1", weight=4, on_battery=False, reason="live", file="/etc/x.toml", line=7)
    loop = Loop(Policy(machine_of(2, 2), Settings(rule=(rule,))))
    said = why(thread(1, 2), loop.step(Sample(0.0, 1.0, [thread(1, 2)])), loop)
    assert said.endswith(
        "A rule (/etc/x.toml:7) leaves it to the policy, with the weight 4 on mains power: live."
    )
