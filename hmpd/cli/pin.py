"""hmpd pin"""

import argparse

from hmpd.cli.asking import add_client_options, add_target, show
from hmpd.service import screens
from hmpd.service.client import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("place", metavar="CLASS", help="as `hmpd topology` names it, such as big")
    parser.add_argument("--thread", action="store_true", help="only the process's main thread")
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    order = {"id": args.id, "class": args.place, "thread": args.thread}
    return show(args, ask(args.runtime_dir, "pin", order), screens.pinned)
