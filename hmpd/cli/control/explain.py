"""hmpd explain"""

import argparse

from hmpd.cli.client_options import add_client_options, add_target, show
from hmpd.service.api import queries
from hmpd.service.screens.explain import explanation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    return show(args, queries.explain(args.runtime_dir, args.target), explanation)
