"""The settings in force, as TOML that reads back the same, or as JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from hmpd import schema
from hmpd.config import Rule, Settings
from hmpd.text import printable, table


def as_json(settings: Settings, files: Sequence[str]) -> dict[str, Any]:
    sections: dict[str, Any] = schema.plain(settings)
    return sections | {
        "files": list(files),
        "preset_rules": schema.plain(settings.preset_rules),
        "default_ignore": schema.plain(settings.default_rules),
    }


def as_toml(settings: Settings, files: Sequence[str]) -> Iterator[str]:
    yield f"# From {printable(', '.join(files)) or 'the defaults alone'}"
    for name, section in schema.plain(settings).items():
        if name != "rule":
            yield from ("", f"[{name}]", *_assignments(section))
    for rule in settings.rule:
        yield from ("", f"[[rule]]  # {printable(rule.where)}", *_keys_of(rule))
    for origin, rules in groupby(settings.preset_rules, lambda rule: rule.origin):
        yield f"\n# Then the rules of {origin}:"
        for rule in rules:
            yield from ("#", "# [[rule]]", *(f"# {line}" for line in _keys_of(rule)))
    if rows := [("#", str(rule.program), str(rule.reason)) for rule in settings.default_rules]:
        yield "\n# Then these programs are ignored:"
        yield table(rows[0], rows[1:])


def _keys_of(rule: Rule) -> Iterator[str]:
    return _assignments(schema.plain(rule))


def _assignments(values: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in values.items():
        key = prefix + (name if name.isascii() and name.isidentifier() else _literal(name))
        if isinstance(value, dict):
            yield from _assignments(value, f"{key}.")
        else:
            yield f"{key} = {_literal(value)}"


def _literal(value: object) -> str:
    """JSON writes numbers, booleans, strings and lists as TOML does, but escapes too little."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
