"""Describes a real machine, and what its model has learned, in the simulator's own files."""

import json
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import Any, NamedTuple

from hmpd.config import PowerSettings
from hmpd.cpulist import format_cpus
from hmpd.errors import InputError
from hmpd.model import CoreClass, CpuSet, Machine
from hmpd.text import counted, printable
from hmpd_sim.scenario import FORMAT, MAX_CPUS

ASSUMED_MHZ = 2000  # where the kernel gives no clock; only ratios of speed matter to a result
ASSUMED_CACHE_MB = 2
LEAST_CONFIDENCE = 0.5  # below this, a speedup is mostly the capacities' guess
MAX_PROGRAMS = 64
LEAST_RATIO, MOST_RATIO = 0.001, 100  # what a scenario accepts
STAND_INS = ("cc1", "render", "compress", "graph")  # bundled programs, for a model that has none


class Lesson(NamedTuple):
    program: str
    uid: int
    speeds: Mapping[str, float]  # by class, against the fastest


def lessons_from(machine: Machine, listed: Sequence[Mapping[str, Any]]) -> list[Lesson]:
    """One for each program that a model is sure of, from its latest thread. `listed` is what
    `hmpd model show --json` calls `programs`."""
    fastest = machine.classes[0].name
    lessons: dict[str, Lesson] = {}
    for entry in listed:
        speedups = entry["speedups"]
        if entry["confidence"] >= LEAST_CONFIDENCE and speedups.keys() >= machine.named.keys():
            speeds = {name: speedups[name] / speedups[fastest] for name in machine.named}
            lessons.setdefault(entry["program"], Lesson(entry["program"], entry["uid"], speeds))
    return list(lessons.values())[:MAX_PROGRAMS]


def chip_file(
    machine: Machine,
    lessons: Sequence[Lesson] = (),
    power: PowerSettings | None = None,
    cache_mb: Mapping[CpuSet, float] | None = None,
) -> str:
    """The chip alone, for a scenario's `chip`. It names no program."""
    return "\n".join((*_chip(machine, lessons, power or PowerSettings(), cache_mb or {}), ""))


def scenario_file(
    machine: Machine,
    lessons: Sequence[Lesson] = (),
    power: PowerSettings | None = None,
    cache_mb: Mapping[CpuSet, float] | None = None,
) -> str:
    """The chip, with its learned programs all running at once."""
    chip = chip_file(machine, lessons, power, cache_mb)
    head = f"format = {FORMAT}\n\n[chip]"
    parts = _learned(lessons) if lessons else _stand_ins(machine)
    return "\n".join((head, chip, *parts))


def _chip(
    machine: Machine,
    lessons: Sequence[Lesson],
    power: PowerSettings,
    cache_mb: Mapping[CpuSet, float],
) -> Iterator[str]:
    if len(machine.cpus) > MAX_CPUS:
        raise InputError(f"the simulator takes {MAX_CPUS} CPUs at most; choose some with --classes")
    yield "# CPUs, clocks and capacities: the kernel's, as `hmpd topology` shows them."
    if not all(core.max_hz for core in machine.classes):
        yield f"# mhz: assumed to be {ASSUMED_MHZ} where the kernel gives no clock."
    if lessons:
        count = counted(len(lessons), "program")
        yield f"# relative_ipc: from the speeds that the model has learned for {count}."
    else:
        yield "# Nothing has been learned yet, so the capacities set the classes' speeds."
    yield f"name = {_text(machine.chip)}"
    if power.base_watts:
        yield f"base_watts = {min(power.base_watts, 1000):g}"
    yield "classes = ["
    for core in machine.classes:
        yield f"    {_inline(_cores(machine, core, lessons, power))},"
    yield "]"
    if machine.caches:
        yield "caches = ["
        for cpus in machine.caches:
            size = cache_mb.get(cpus)
            cache = {"cpus": _text(format_cpus(cpus)), "mb": f"{size or ASSUMED_CACHE_MB:g}"}
            yield f"    {_inline(cache)},{'' if size else '  # its size is assumed'}"
        yield "]"


def _cores(
    machine: Machine, core: CoreClass, lessons: Sequence[Lesson], power: PowerSettings
) -> dict[str, object]:
    fastest = machine.classes[0]
    keys: dict[str, object] = {
        "cpus": _text(format_cpus(core.cpus)),
        "mhz": _mhz(core),
        "capacity": core.capacity,
    }
    if lessons and core is not fastest:
        speed = geometric_mean(lesson.speeds[core.name] for lesson in lessons)
        keys["relative_ipc"] = _ratio(speed * _mhz(fastest) / _mhz(core))
    if core.name in power.watts:
        keys["watts"] = f"{power.watts[core.name]:g}"
    cores = [group for group in machine.siblings if group <= core.cpus]
    # The simulator has one number for a class, so a class of uneven cores is taken to have none.
    if len({*map(len, cores)}) == 1 and sum(map(len, cores)) == len(core.cpus):
        keys["smt"] = len(cores[0])
    return keys


def _learned(lessons: Sequence[Lesson]) -> Iterator[str]:
    yield "# The model knows each program's speed, but not how many threads it has or when it"
    yield "# runs. Edit the processes to match your load; `cgroup` is what `unit` rules see.\n"
    for number, lesson in enumerate(lessons, 1):
        # Real names may differ only in letter case, or be a bundled program's.
        key = f"learned-{number}"
        speeds = _inline({name: _ratio(speed) for name, speed in lesson.speeds.items()})
        yield f'[[process]]\nprogram = "{key}"\nname = {_text(lesson.program)}\nuid = {lesson.uid}'
        yield f"[program.{key}]\nphase = [{{ speed = {speeds} }}]\n"


def _stand_ins(machine: Machine) -> Iterator[str]:
    yield "# Bundled programs stand in for yours. Give each a `name` for your rules to match.\n"
    for program in STAND_INS:
        copies = max(1, len(machine.cpus) // len(STAND_INS))
        yield f'[[process]]\nprogram = "{program}"\ncopies = {copies}\n'


def _mhz(core: CoreClass) -> int:
    return max(1, round(core.max_hz / 1e6)) if core.max_hz else ASSUMED_MHZ


def _ratio(value: float) -> float:
    return round(min(max(value, LEAST_RATIO), MOST_RATIO), 3)


def _inline(keys: Mapping[str, object]) -> str:
    return f"{{ {', '.join(f'{key} = {value}' for key, value in keys.items())} }}"


def _text(name: str) -> str:
    """JSON quotes printable text as TOML does."""
    return json.dumps(printable(name), ensure_ascii=False)
