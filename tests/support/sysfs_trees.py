"""Small sysfs trees, laid out in a folder."""

from hmpd.cpulist import format_cpus

CPU = "sys/devices/system/cpu"
PMUS = "sys/bus/event_source/devices"

_PER_CPU = {
    "capacity": "cpu_capacity",
    "khz": "cpufreq/cpuinfo_max_freq",
    "cppc": "acpi_cppc/highest_perf",
    "siblings": "topology/thread_siblings_list",
    "l2": "cache/index2/shared_cpu_list",
    "l3": "cache/index3/shared_cpu_list",
}


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


def chip(part=(), **columns):
    """The files of a machine, from lists by CPU number. `part` is Arm's number for the design."""
    cpus = format_cpus(range(len(part or next(iter(columns.values())))))
    files = {f"{CPU}/online": cpus, f"{CPU}/possible": cpus}
    for column, values in columns.items():
        for cpu, value in enumerate(values):
            if value is not None:
                files[f"{CPU}/cpu{cpu}/{_PER_CPU[column]}"] = value
                if column in ("l2", "l3"):
                    files[f"{CPU}/cpu{cpu}/cache/index{column[1]}/level"] = column[1]
    if part:
        files["proc/cpuinfo"] = "\n".join(
            f"processor\t: {cpu}\nCPU implementer\t: 0x41\nCPU part\t: {number:#x}\n"
            for cpu, number in enumerate(part)
        )
    return files
