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
