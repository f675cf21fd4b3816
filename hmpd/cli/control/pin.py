"""hmpd pin"""

import argparse

from hmpd.cli.client_options import add_client_options, add_target, show
from hmpd.service.api import queries
from hmpd.service.screens.explain import pinned


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    parser.add_argument("place", metavar="CLASS", help="as `hmpd topology` names it, such as big")
    parser.add_argument("--thread", action="store_true", help="only the process's main thread")
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    answer = queries.pin(args.runtime_dir, args.target, args.place, args.thread)
    return show(args, answer, pinned)
