"""`hmpd config`: check the configuration, and print the settings in force."""

import argparse
import json
from collections.abc import Iterator, Mapping
from typing import Any

from hmpd import schema
from hmpd.cli.options import add_classes, add_config, add_policy, settings_from
from hmpd.config.load import config_files
from hmpd.core.rules import Rules
from hmpd.linux.topology import read_topology
from hmpd.policy import make_policy
from hmpd.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_policy(parser)
    add_classes(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of TOML")


def run(args: argparse.Namespace) -> int:
    settings = settings_from(args)
    make_policy(read_topology(classes=settings.daemon.classes).machine, settings)  # checks options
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
        print(*_table(f"[{name}]", section), sep="\n")
    for rule in settings.rule:
        print(*_table(f"[[rule]]  # {printable(rule.origin)}", schema.plain(rule)), sep="\n")
    if ignored:
        print("\n# Then these programs are ignored:")
        print(*(f"#   {rule.program:16}{rule.reason}" for rule in ignored), sep="\n")
    return 0


def _table(heading: str, values: Mapping[str, Any]) -> Iterator[str]:
    yield f"\n{heading}"
    for key, value in values.items():
        inner = value.items() if isinstance(value, dict) else [("", value)]
        for subkey, scalar in inner:
            # JSON writes numbers, booleans and strings as TOML does.
            yield f"{key}{subkey and '.'}{subkey} = {json.dumps(scalar, ensure_ascii=False)}"
