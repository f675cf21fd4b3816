import io

import pytest

from hmpd.linux.counters import probe
from hmpd.linux.counters.source import ANY_CPU
from hmpd.linux.pmu import Pmu, find_pmus
from hmpd.linux.sysfs import Sysfs
from tests.support.sysfs_trees import CPU, PMUS, lay_out

ARM = {"event": "config:0-15"}
X86 = {"event": "config:0-7,32-35", "umask": "config:8-15", "edge": "config:18"}


def device(name, kind, layout, events, **others):
    files = {"type": kind, **others}
    files |= {f"format/{field}": bits for field, bits in layout.items()}
    files |= {f"events/{event}": terms for event, terms in events.items()}
    return {f"{PMUS}/{name}/{file}": text for file, text in files.items()}


def found(root, files):
    return find_pmus(Sysfs(lay_out(root, {f"{CPU}/online": "0-3"} | files)))


def test_arm_counts_only_listed_events_and_the_same_cache_on_every_class(tmp_path):
    common = {"cpu_cycles": "event=0x0011", "l2d_cache_refill": "event=0x0017"}
    more = {"inst_retired": "event=0x0008", "l3d_cache_refill": "event=0x002a"}
    files = device("a53", 8, ARM, common, cpus="0-1") | device(
        "a76", 9, ARM, common | more, cpus="2-5"
    )
    assert found(tmp_path, files | device("arm_dsu_0", 10, ARM, common, cpumask=0)) == [
        Pmu("a53", 8, {0, 1}, {"cycles": 0x11, "llc_misses": 0x17}),
        Pmu("a76", 9, {2, 3}, {"cycles": 0x11, "instructions": 0x08, "llc_misses": 0x17}),
    ]


def test_x86_terms_are_laid_into_their_bits(tmp_path):
    events = {"cache-misses": "event=0x2e,umask=0x41", "branch-misses": "event=0x1c5,edge"}
    assert found(tmp_path, device("cpu", 4, X86, events)) == [
        Pmu("cpu", 4, {0, 1, 2, 3}, {"llc_misses": 0x412E, "branch_misses": 0x1_0004_00C5})
    ]


def test_an_event_that_needs_another_register_is_left_out(tmp_path):
    events = {"cpu_cycles": "event=0x11,long", "inst_retired": "event=0x8"}
    (pmu,) = found(tmp_path, device("cpu", 4, ARM | {"long": "config1:0"}, events))
    assert pmu.events == {"instructions": 8}


def test_a_pmu_that_lists_nothing_gets_the_generic_events(tmp_path):
    (pmu,) = found(tmp_path, device("cpu", 4, {}, {}))
    assert pmu.type == 0
    assert pmu.events == {"cycles": 0, "instructions": 1, "llc_misses": 3, "branch_misses": 5}


def test_a_virtual_machine_may_have_none(tmp_path):
    assert found(tmp_path, device("software", 1, {}, {})) == []


def test_two_pmus_that_both_list_every_cpu_count_once(tmp_path):
    events = {"inst_retired": "event=0x8"}
    files = device("a55", 9, ARM, events, cpus="0-3") | device("a78", 8, ARM, events, cpus="0-3")
    assert found(tmp_path, files) == [Pmu("a55", 9, {0, 1, 2, 3}, {"instructions": 8})]


def test_a_pmu_that_overlaps_another_is_opened_on_its_own_cpus_alone(tmp_path, monkeypatch):
    events = {"inst_retired": "event=0x8"}
    files = device("all", 8, ARM, events, cpus="0-3") | device("big", 9, ARM, events, cpus="2-3")
    monkeypatch.setattr(probe, "SyscallGroup", lambda tid, request: io.BytesIO())
    requests = probe.probe("syscall", found(tmp_path, files)).requests
    assert [(r.pmu.name, r.pmu.cpus, r.cpu) for r in requests] == [
        ("all", {0}, 0),
        ("all", {1}, 1),
        ("big", {2, 3}, ANY_CPU),
    ]


@pytest.mark.parametrize(
    ("name", "more"), [("apple_firestorm_pmu", {"branch_misses": 0xCB}), ("apple_later_pmu", {})]
)
def test_apple_has_its_own_numbers_and_counts_no_guest(tmp_path, name, more):
    events = {"cycles": "event=0x0002", "instructions": "event=0x008c"}
    (pmu,) = found(tmp_path, device(name, 9, {"event": "config:0-7"}, events, cpus="0-3"))
    assert pmu.events == {"cycles": 0x02, "instructions": 0x8C} | more
    assert pmu.host_only
