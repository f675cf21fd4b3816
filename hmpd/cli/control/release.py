"""hmpd release"""

import argparse

from hmpd.cli.client_options import add_client_options, add_target, show
from hmpd.service.api import queries
from hmpd.service.screens.explain import released


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    answer = queries.release(args.runtime_dir, args.target)
    return show(args, answer, lambda _: released(answer, args.target))
