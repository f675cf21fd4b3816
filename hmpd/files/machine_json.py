"""A machine as JSON, in the header of a stream and in a model file."""

from typing import Any

from hmpd import fields
from hmpd.cpulist import MAX_CPUS, format_cpus
from hmpd.fields import FieldError
from hmpd.model import MAX_CLASSES, CoreClass, Machine

_CLASS = {
    "name": fields.text,
    "cpus": fields.cpus,
    "capacity": fields.number(1, 10_000, round),
    "max_hz": fields.number(1, 1e12),
}


def machine_to_json(machine: Machine) -> dict[str, Any]:
    classes = [
        {"name": core.name, "cpus": sorted(core.cpus), "capacity": core.capacity}
        | ({"max_hz": core.max_hz} if core.max_hz else {})
        for core in machine.classes
    ]
    described = {
        "classes": classes,
        "siblings": [sorted(group) for group in machine.siblings],
        "caches": [sorted(group) for group in machine.caches],
        "chip": machine.chip,
    }
    return {key: value for key, value in described.items() if value}


def machine_from_json(value: Any) -> Machine:
    groups = fields.list_of(fields.cpus, MAX_CPUS)
    checks = {
        "classes": fields.list_of(_core_class, MAX_CLASSES, _distinct),
        "siblings": groups,
        "caches": groups,
        "chip": fields.text,
    }
    return Machine(**fields.record(checks, ["classes"], value))


def _core_class(value: Any) -> CoreClass:
    core = CoreClass(**fields.record(_CLASS, ("name", "cpus", "capacity"), value))
    if not (core.name and core.name.isprintable()):
        raise fields.expected("a printable name", core.name).within("name")
    if not core.cpus:
        raise fields.expected("at least one CPU", []).within("cpus")
    return core


def _distinct(classes: list[CoreClass]) -> tuple[CoreClass, ...]:
    if not classes:
        raise fields.expected("at least one class", classes)
    for rank, core in enumerate(classes):
        for other in classes[:rank]:
            if core.name == other.name:
                raise FieldError(f"two classes are named {core.name!r:.80}")
            if twice := core.cpus & other.cpus:
                both = f"{other.name!r:.80} and {core.name!r:.80}"
                raise FieldError(f"CPU {format_cpus(twice):.80} is in both {both}")
    return tuple(classes)
