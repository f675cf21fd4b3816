"""hmpd resume"""

import argparse

from hmpd.cli.asking import add_client_options, order

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return order(args, "resume", done="Resumed.", needless="It was not paused.")
