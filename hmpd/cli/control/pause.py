"""hmpd pause"""

import argparse

from hmpd.cli.client_options import add_client_options, order
from hmpd.service.api.messages import Command

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return order(
        args, Command.PAUSE, done="Paused: every thread is released.", needless="Already paused."
    )
