"""hmpd resume"""

import argparse

from hmpd.cli.asking import add_client_options, order
from hmpd.service.wire import Command

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return order(args, Command.RESUME, done="Resumed.", needless="It was not paused.")
