"""hmpd rules"""

import argparse

from hmpd.cli.client_options import add_client_options, show
from hmpd.service.api import queries
from hmpd.service.screens.rules import rule_list


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="also ready-made rules with no match")
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    return show(args, queries.rules(args.runtime_dir), lambda answer: rule_list(answer, args.all))
