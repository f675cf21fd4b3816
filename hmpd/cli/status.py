"""hmpd status"""

import argparse

from hmpd.cli.asking import add_client_options, show
from hmpd.service import screens
from hmpd.service.client import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    return show(args, ask(args.runtime_dir, "status"), screens.status)
