import io
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hmpd.config import AuditSettings, Rule, Settings
from hmpd.core.loop import Loop
from hmpd.files.stream import read_stream
from hmpd.model import Mode, Notice, Reason, Sample
from hmpd.ports import Policy
from tests.support.toy_machine import machine_of, thread

MACHINE = machine_of(2, 2)
BIG, LITTLE = frozenset({0, 1}), frozenset({2, 3})
RULES = Rule(program="p2", place="little"), Rule(program="p3", place="ignore")
SAMPLE = Sample(1, 1, [thread(1, 2), thread(2, 0), thread(3, 2), thread(4, 2, allowed=LITTLE)])


class Grasping(Policy):
    """Wants the same CPUs for every thread, its own to place or not."""

    def __init__(self, cpus=BIG):
        super().__init__(MACHINE, Settings(audit=AuditSettings(share=0), rule=RULES))
        self.cpus = cpus

    def decide(self, snapshot):
        self.shown = snapshot
        return dict.fromkeys(range(10), self.cpus)

    def observe(self, granted):
        self.granted = granted
        return [Notice("seen")]


def test_a_policy_places_only_its_own_threads_and_learns_what_was_granted():
    loop = Loop(policy := Grasping())
    decision = loop.step(SAMPLE)
    assert decision.masks == policy.granted == {1: BIG, 2: LITTLE}
    assert decision.reasons == {2: Reason.RULE, 3: Reason.IGNORED, 4: Reason.NARROWED}
    assert (decision.mode, decision.notices) == (Mode.ACTIVE, [Notice("seen")])
    assert (policy.shown.movable, policy.shown.held) == (SAMPLE.threads[:1], {})
    assert loop.step(Sample(2, 1, [])).masks == {}
    assert policy.shown.held == decision.masks


def test_a_pause_releases_rules_too_and_the_policy_only_watches():
    loop = Loop(policy := Grasping())
    decision = loop.step(SAMPLE._replace(paused=True))
    assert (decision.mode, decision.masks, policy.shown.acting) == (Mode.PAUSED, {}, False)
    assert loop.step(SAMPLE).masks == {1: BIG, 2: LITTLE}


@pytest.mark.parametrize(
    "damage", [{"decide": lambda _: 1 / 0}, {"observe": lambda _: None}, {"cpus": 3}]
)
def test_a_fault_releases_every_thread_until_another_policy_is_installed(damage):
    loop = Loop(policy := Grasping())
    loop.step(SAMPLE)
    vars(policy).update(damage)
    first, second = loop.step(SAMPLE), loop.step(SAMPLE)
    assert [(d.mode, d.masks) for d in (first, second)] == [(Mode.FAULT, {})] * 2
    assert ({notice.warning for notice in first.notices}, second.notices) == ({True}, [])
    assert "Traceback" in first.notices[1].text
    loop.install(Grasping())
    assert loop.step(SAMPLE).masks == {1: BIG, 2: LITTLE}


def test_a_takeover_outlasts_a_reload():
    (loop := Loop(Grasping())).step(SAMPLE)
    loop.step(Sample(2, 1, [thread(1, 3, allowed=LITTLE)]))
    loop.install(Grasping())
    assert loop.step(SAMPLE).reasons[1] is Reason.TAKEN_OVER


CPUS = st.frozensets(st.integers(0, 5))
THREADS = st.builds(
    thread,
    st.integers(1, 4),
    st.just(0),
    allowed=st.none() | CPUS,
    cpuset=st.none() | CPUS,
    sched_policy=st.sampled_from([os.SCHED_OTHER, os.SCHED_OTHER, os.SCHED_FIFO]),
    exempt=st.sampled_from([None, None, Reason.VCPU]),
    pin=st.sampled_from([None, "big", "middle"]),
)


@given(CPUS, st.lists(st.lists(THREADS, unique_by=lambda t: t.tid), max_size=5))
def test_no_policy_rule_or_pin_gets_past_the_guard(cpus, intervals):
    loop = Loop(Grasping(cpus))
    for threads in intervals:
        decision = loop.step(Sample(0, 1, threads))
        assert decision.mode is Mode.ACTIVE
        for tid, mask in decision.masks.items():
            (held,) = (t for t in threads if t.tid == tid)
            assert (held.allowed, held.exempt, held.sched_policy) == (None, None, os.SCHED_OTHER)
            assert mask and mask <= MACHINE.cpus and (held.cpuset is None or mask <= held.cpuset)


def weights_of_the_worker(*intervals, **header):
    """Each interval gives the nice values of the leader, 7, or its worker, 8."""
    classes = [{"name": "all", "cpus": [0], "capacity": 1024}]
    common = {"pid": 7, "program": "x265", "name": "x265", "cpu": 0, "run_ns": 1, "wait_ns": 0}
    lines = [{"format": 1, "interval_s": 1, "classes": classes, **header}]
    for nices in intervals:
        threads = [common | {"tid": tid, "nice": n} for tid, n in nices.items() if n != "ended"]
        ended = [tid for tid, n in nices.items() if n == "ended"]
        lines.append({"time_s": len(lines), "threads": threads, "ended": ended})
    _, *samples = read_stream(io.BytesIO("\n".join(map(json.dumps, lines)).encode()), "s")
    loop = Loop(policy := Grasping())
    return [loop.step(sample) and policy.shown.weights.get(8) for sample in samples]


def test_a_streams_leader_counts_while_it_sleeps():
    intervals = {7: 0}, {}, {8: 10}, {7: -1, 8: 10}, {8: 10}, {7: "ended"}, {8: -2}
    assert weights_of_the_worker(*intervals) == [None, None, 1, 1.25, 1.25, None, 1.25**2]


def test_a_recording_knows_when_a_sleeping_leader_was_reniced():
    assert weights_of_the_worker({7: 0, 8: 0}, {8: -1}, recorded_by="hmpd 1") == [1, 1.25]
