"""hmpd status"""

import argparse

from hmpd.cli.client_options import add_client_options, show
from hmpd.service.api import queries
from hmpd.service.screens.status import status

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return show(args, queries.status(args.runtime_dir), status)
