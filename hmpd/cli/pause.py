"""hmpd pause"""

import argparse

from hmpd.cli.asking import add_client_options, order

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return order(
        args, "pause", done="Paused: every thread is released.", needless="Already paused."
    )
