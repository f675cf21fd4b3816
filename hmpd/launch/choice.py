"""Decides the shape in which `exec` starts a command."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hmpd.cpulist import format_cpus
from hmpd.errors import InputError, unknown
from hmpd.files.shapes import PLAIN, Record, Shape, ShapeStore
from hmpd.launch.shape import words_for
from hmpd.model import CpuSet, Machine


class Choice(NamedTuple):
    shape: Shape
    words: Sequence[str]  # with `{threads}` replaced, if it is meant for hmpd
    problem: str | None = None  # why a remembered shape is not used


def given_shape(
    words: Sequence[str], machine: Machine, class_name: str | None, threads: int | None
) -> Choice:
    allowed, cpus = frozenset(os.sched_getaffinity(0)), None
    if class_name is not None:
        if not (core := machine.named.get(class_name.strip().lower())):
            raise InputError(f"--class: {unknown('class', class_name, machine.named)}")
        if not (cpus := core.cpus & allowed):
            raise InputError(
                f"--class {core.name}: its CPUs are {format_cpus(core.cpus)}, but this process "
                f"may use only {format_cpus(allowed)}"
            )
    shape = Shape(cpus, threads)
    return Choice(shape, words_for(shape, words, allowed))


def remembered_shape(
    words: Sequence[str], machine: Machine, state_dir: Path | None, name: str | None
) -> Choice:
    """No trouble with the shapes keeps the command from running."""
    allowed, record, problem = frozenset(os.sched_getaffinity(0)), None, None
    try:
        record = ShapeStore(state_dir).find(name, words) if state_dir else None
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}"
    if record:
        problem = misfit(record, machine, allowed)
    elif name and not problem:
        place = f"in {state_dir}" if state_dir else "without a --state-dir"
        problem = f"no shape is named {name!r} {place}; `hmpd tune --name` makes one"
    shape = record.shape if record and not problem else PLAIN
    return Choice(shape, words_for(shape, words, allowed) if record or name else words, problem)


def misfit(record: Record, machine: Machine, allowed: CpuSet) -> str | None:
    """Why a shape cannot be used here."""
    if record.shape == PLAIN:
        return None
    here = machine.chip, tuple(core.cpus for core in machine.classes)
    if (record.chip, record.classes) != here:
        return (
            f"the shape was tuned on other classes, {_described(record.chip, record.classes)}, "
            f"and this machine has {_described(*here)}; run `hmpd tune` again"
        )
    if record.shape.cpus and not record.shape.cpus <= allowed:
        return (
            f"the shape wants CPUs {format_cpus(record.shape.cpus)}, but this process may use "
            f"only {format_cpus(allowed)}"
        )
    return None


def _described(chip: str, classes: Sequence[CpuSet]) -> str:
    return "/".join(map(format_cpus, classes)) + (f" ({chip})" if chip else "")
