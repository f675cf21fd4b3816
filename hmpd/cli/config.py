"""`hmpd config`: check the configuration, and print the settings in force."""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from hmpd import schema
from hmpd.cli.options import add_classes, add_config, add_policy, settings_from
from hmpd.config.load import config_files
from hmpd.core.rules import Rules
from hmpd.errors import InputError
from hmpd.linux.topology import configured_topology
from hmpd.policy import make_policy
from hmpd.text import printable, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_policy(parser)
    add_classes(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of TOML")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    machine = configured_topology(settings).machine
    make_policy(machine, settings)  # checks its options
    try:
        settings.check_against(machine)
    except InputError as error:  # the files may be meant for another machine
        print(printable(f"hmpd: warning: the daemon would not start: {error}"), file=sys.stderr)
    files = [str(file) for file in config_files(args.config)]
    ignored = Rules(settings).all[len(settings.rule) :]
    sections = schema.plain(settings)
    if args.json:
        extra = {"files": files, "default_ignore": schema.plain(ignored)}
        print(json.dumps(sections | extra, indent=2))
        return 0
    print("# From", printable(", ".join(files)) or "the defaults alone")
    del sections["rule"]
    for name, section in sections.items():
        print(*_as_toml(f"[{name}]", section), sep="\n")
    for rule in settings.rule:
        print(*_as_toml(f"[[rule]]  # {printable(rule.origin)}", schema.plain(rule)), sep="\n")
    if ignored:
        print("\n# Then these programs are ignored:")
        rows = [("#", str(rule.program), str(rule.reason)) for rule in ignored]
        print(table(rows[0], rows[1:]))
    return 0


def _as_toml(heading: str, values: Mapping[str, Any]) -> Iterator[str]:
    yield f"\n{heading}"
    for key, value in values.items():
        if not isinstance(value, dict):
            yield f"{key} = {_literal(value)}"
            continue
        for name, item in value.items():
            bare = name.isascii() and name.isidentifier()
            yield f"{key}.{name if bare else _literal(name)} = {_literal(item)}"


def _literal(value: object) -> str:
    """JSON writes numbers, booleans and strings as TOML does, but escapes too little."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
