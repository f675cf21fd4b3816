"""hmpd status"""

import argparse

from hmpd.cli.asking import add_client_options, show
from hmpd.service import screens
from hmpd.service.client import ask

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return show(args, ask(args.runtime_dir, "status"), screens.status)
