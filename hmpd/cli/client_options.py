"""What the commands that talk to a running daemon share. They must start fast."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from hmpd.service.api import queries
from hmpd.service.api.messages import Command

Answer = TypeVar("Answer")


def add_client_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime-dir",
        type=Path,
        metavar="DIR",
        help="the daemon's (default: yours, or /run/hmpd)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target",
        type=queries.parse_target,
        metavar="TARGET",
        help="the id of a process or thread, or the name of a program, unit or container",
    )


def order(args: argparse.Namespace, command: Command, done: str, needless: str) -> int:
    answer = queries.change(args.runtime_dir, command)
    return show(args, answer, lambda _: done if answer["changed"] else needless)


def show(args: argparse.Namespace, answer: Answer, as_text: Callable[[Answer], str]) -> int:
    print(json.dumps(answer) if args.json else as_text(answer), flush=True)
    return 0
