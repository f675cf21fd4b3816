"""What the commands that talk to a running daemon share. They must start fast."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

from hmpd.service.client import ask
from hmpd.service.wire import Message


def add_client_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime-dir",
        type=Path,
        metavar="DIR",
        help="the daemon's (default: yours, or /run/hmpd)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", type=int, metavar="PID", help="a process, or one of its threads")


def order(args: argparse.Namespace, command: str, done: str, needless: str) -> int:
    answer = ask(args.runtime_dir, command)
    return show(args, answer, lambda _: done if answer["changed"] else needless)


def show(args: argparse.Namespace, answer: Message, as_text: Callable[[Message], str]) -> int:
    print(json.dumps(answer) if args.json else as_text(answer), flush=True)
    return 0
