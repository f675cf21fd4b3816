"""`hmpd doctor`: whether hmpd can help on this machine, and what stands in the way."""

import argparse
import json
import textwrap
from collections.abc import Iterator
from string import ascii_lowercase

from hmpd.cli.options import add_classes, add_config, settings_from
from hmpd.doctor.diagnosis import Diagnosis, diagnose
from hmpd.doctor.facts import gather
from hmpd.text import wrap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_classes(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    diagnosis = diagnose(gather(settings_from(args)))
    print(json.dumps(_as_json(diagnosis)) if args.json else "\n".join(as_text(diagnosis)))
    return 0


def _as_json(diagnosis: Diagnosis) -> dict[str, object]:
    findings = [
        finding._asdict() | {"fixes": [fix._asdict() for fix in finding.fixes]}
        for finding in diagnosis.findings
    ]
    return diagnosis._asdict() | {"findings": findings}


def as_text(diagnosis: Diagnosis) -> Iterator[str]:
    for finding in diagnosis.findings:
        yield f"{finding.topic.capitalize()}: {finding.level}"
        yield wrap(finding.text, "  ")
        choice = len(finding.fixes) > 1
        if choice:
            yield "  Choose one fix:"
        for letter, fix in zip(ascii_lowercase, finding.fixes, strict=False):
            yield wrap(fix.text, f"  ({letter})  " if choice else "  Fix: ")
            if fix.commands:
                yield textwrap.indent("\n".join(fix.commands), " " * 9)
        yield ""
    yield wrap(diagnosis.verdict)
