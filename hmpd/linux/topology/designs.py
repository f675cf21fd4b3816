"""Names the design of each core, and says roughly how much work it does in a cycle."""

from collections.abc import Mapping

from hmpd.linux.pmu import pmu_cpus
from hmpd.linux.sysfs import CPUS, Sysfs
from hmpd.model import CpuSet

# Part number, name, and work per cycle against a Cortex-A53. The last is an estimate, good for
# ordering cores where the kernel gives no capacity and as the learner's first guess.
_ARM = (
    (0xC05, "Cortex-A5", 0.65),
    (0xC07, "Cortex-A7", 0.8),
    (0xC0D, "Cortex-A12", 1.35),
    (0xC0E, "Cortex-A17", 1.4),
    (0xC0F, "Cortex-A15", 1.5),
    (0xD01, "Cortex-A32", 0.85),
    (0xD04, "Cortex-A35", 0.85),
    (0xD03, "Cortex-A53", 1.0),
    (0xD05, "Cortex-A55", 1.15),
    (0xD46, "Cortex-A510", 1.4),
    (0xD80, "Cortex-A520", 1.5),
    (0xD07, "Cortex-A57", 1.7),
    (0xD08, "Cortex-A72", 1.9),
    (0xD09, "Cortex-A73", 1.8),
    (0xD0A, "Cortex-A75", 2.2),
    (0xD0B, "Cortex-A76", 2.7),
    (0xD0D, "Cortex-A77", 3.1),
    (0xD41, "Cortex-A78", 3.3),
    (0xD4B, "Cortex-A78C", 3.3),
    (0xD47, "Cortex-A710", 3.5),
    (0xD4D, "Cortex-A715", 3.6),
    (0xD81, "Cortex-A720", 3.8),
    (0xD87, "Cortex-A725", 4.0),
    (0xD44, "Cortex-X1", 3.9),
    (0xD4C, "Cortex-X1C", 3.9),
    (0xD48, "Cortex-X2", 4.3),
    (0xD4E, "Cortex-X3", 4.6),
    (0xD82, "Cortex-X4", 5.1),
    (0xD85, "Cortex-X925", 5.7),
)
_PARTS = {(0x41, part): name for part, name, _ in _ARM} | {
    # Arm's designs under Qualcomm's and HiSilicon's own numbers
    (0x51, 0x800): "Cortex-A73",
    (0x51, 0x801): "Cortex-A53",
    (0x51, 0x802): "Cortex-A75",
    (0x51, 0x803): "Cortex-A55",
    (0x51, 0x804): "Cortex-A76",
    (0x51, 0x805): "Cortex-A55",
    (0x48, 0xD40): "Cortex-A76",
    (0x48, 0xD41): "Cortex-A77",
}
P_CORE, E_CORE, LOW_POWER_CORE = "P-core", "E-core", "LP E-core"
_INTEL_PMUS = {"cpu_core": P_CORE, "cpu_atom": E_CORE, "cpu_lowpower": LOW_POWER_CORE}

WORK_PER_CYCLE = {name: work for _, name, work in _ARM} | {
    P_CORE: 4.5,
    E_CORE: 3.5,
    LOW_POWER_CORE: 3.0,
}
OUT_OF_ORDER = 2.0  # the least to expect of a design that is not listed


def read_cpuinfo(sysfs: Sysfs) -> dict[int, dict[str, str]]:
    """Each processor's fields in /proc/cpuinfo."""
    blocks: dict[int, dict[str, str]] = {}
    fields: dict[str, str] = {}
    for line in sysfs.text("proc/cpuinfo").splitlines():
        key, _, value = (part.strip() for part in line.partition(":"))
        if key == "processor" and value.isdecimal():
            fields = blocks[int(value)] = {}
        fields[key] = value
    return blocks


def read_designs(
    sysfs: Sysfs, online: CpuSet, cpuinfo: Mapping[int, Mapping[str, str]]
) -> tuple[dict[int, str], str]:
    """Each CPU's design, from the first source that knows them all, and that source's name."""
    sources = {
        "the cores' ID registers": {c: _by_register(sysfs, c, cpuinfo.get(c, {})) for c in online},
        "the PMUs": _by_pmu(sysfs, online),
    }
    for source, designs in sources.items():
        if all(designs.get(cpu) for cpu in online):
            return designs, source
    return dict.fromkeys(online, ""), ""


def _by_register(sysfs: Sysfs, cpu: int, info: Mapping[str, str]) -> str:
    """The revision is left out: it differs between cores that run alike."""
    if midr := sysfs.number(f"{CPUS}/cpu{cpu}/regs/identification/midr_el1", 16):
        maker, part = midr >> 24 & 0xFF, midr >> 4 & 0xFFF
    else:
        try:
            maker, part = int(info["CPU implementer"], 16), int(info["CPU part"], 16)
        except (KeyError, ValueError):
            return info.get("uarch", "")  # RISC-V
    return _PARTS.get((maker, part), f"{maker:#04x}:{part:#05x}")


def _by_pmu(sysfs: Sysfs, online: CpuSet) -> dict[int, str]:
    designs: dict[int, str] = {}
    for pmu, cpus in pmu_cpus(sysfs).items():
        cortex = (n for _, n, _ in _ARM if pmu.endswith(n.lower().replace("-", "_")))
        designs |= dict.fromkeys(cpus & online, _INTEL_PMUS.get(pmu) or next(cortex, pmu))
    # Intel's low-power cores may share the E-cores' PMU, but they sit outside the L3 cache.
    if inside := {cpu for cpu in designs if sysfs.glob(f"{CPUS}/cpu{cpu}/cache/index3")}:
        designs |= {c: LOW_POWER_CORE for c in designs.keys() - inside if designs[c] == E_CORE}
    return designs
