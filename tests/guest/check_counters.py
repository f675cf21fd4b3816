"""From Debian's refusal of counters to a learner that acts on them.

The emulated cores are equally fast, so this shows the mechanism and never a gain.
"""

import json
import os
from pathlib import Path

import pytest
from guest import BIG, CONF_D, LITTLE, hmpd, journal, sh, status, until

DROP_INS = Path("/etc/systemd/system/hmpd.service.d")
RECORDING = Path("/var/lib/hmpd/recording")


@pytest.fixture(autouse=True)
def debian_defaults(service):
    yield
    sh(f"systemctl stop hmpd; rm -rf {DROP_INS} {RECORDING} /etc/sysctl.d/90-hmpd.conf")
    sh("sysctl kernel.perf_event_paranoid=3; systemctl daemon-reload")


def counter_problems():
    findings = hmpd("doctor")["findings"]
    return [f for f in findings if "counters" in f["topic"] and f["level"] == "problem"]


@pytest.mark.skipif(os.environ["BOARD"] != "two-pmus", reason="the board makes no difference")
@pytest.mark.parametrize("choice", [0, 1], ids=["sysctl", "capability"])
def test_each_choice_that_the_doctor_offers_ends_with_working_counters(choice):
    assert not status()["counters"]["available"]
    [problem] = counter_problems()
    sh("\n".join(['sudo() { "$@"; }', *problem["fixes"][choice]["commands"]]))
    assert status()["counters"].items() >= {"available": True, "problem": None}.items()
    assert counter_problems() == []


@pytest.fixture
def samples_of(debian_defaults):
    """Has the service count and record. Gives a thread's samples so far."""
    DROP_INS.mkdir()
    (DROP_INS / "record.conf").write_text(
        f"[Service]\nExecStart=\nExecStart=/usr/bin/hmpd run --record {RECORDING}\n"
    )
    sh("sysctl kernel.perf_event_paranoid=2; systemctl daemon-reload; systemctl restart hmpd")

    def read(tid):
        lines = [json.loads(line) for line in RECORDING.read_text().split("\n")[:-1]]
        return [t for line in lines for t in line.get("threads", ()) if t["tid"] == tid]

    return read


def test_counts_go_to_the_class_that_did_the_work(samples_of, busy):
    pmus = list(Path("/sys/bus/event_source/devices").glob("*/cpus"))
    assert len(pmus) == {"two-pmus": 2, "one-pmu": 1}[os.environ["BOARD"]]
    # A pinned thread's counters are closed, so the kernel spreads one thread to each CPU.
    (CONF_D / "rule.toml").write_text('[learning]\npolicy = "kernel"\n')
    sh("systemctl reload hmpd")
    pids = [busy() for _ in BIG | LITTLE]

    def wholly_on(name):
        samples = (sample for pid in pids for sample in samples_of(pid)[2:])
        return [sample for sample in samples if list(sample["counters"]) == [name]]

    for name, cpus in ("big", BIG), ("little", LITTLE):
        until(lambda: len(wholly_on(name)) >= 6)  # noqa: B023
        steady = wholly_on(name)
        assert {sample["cpu"] for sample in steady} <= cpus
        counts = [sample["counters"][name] for sample in steady]
        assert all(0 < count["instructions"] < count["cycles"] for count in counts)
        ran_ns = sum(sample["run_ns"] for sample in steady)
        assert sum(count["run_ns"] for count in counts) == pytest.approx(ran_ns, rel=0.2)
        # The emulated clock runs at 1 GHz, so a scaled or doubled count would show.
        assert sum(count["cycles"] for count in counts) == pytest.approx(ran_ns, rel=0.2)


def test_the_learner_moves_threads_and_learns_from_their_counters(samples_of, busy):
    pids = {name: busy(name) for name in ("alpha", "beta", "gamma", "delta")}

    def measured_on_both(pid):
        counters = (sample["counters"].items() for sample in samples_of(pid))
        return len({name for c in counters for name, n in c if n["run_ns"] > 1e8}) == 2

    def explored():
        return {int(move["HMPD_TID"]) for move in journal("HMPD_EVENT=move")}

    def confidences():
        threads = [t for t in status()["threads"] if t["tid"] in tried]
        return [t["confidence"] or 0 for t in threads if measured_on_both(t["tid"])]

    tried = until(lambda: explored() & set(pids.values()))
    until(lambda: max(confidences(), default=0) > 0.5)
    sh("systemctl stop hmpd")
    lessons = hmpd("model show")["programs"]
    assert {lesson["program"] for lesson in lessons} & set(pids)
