"""hmpd reload"""

import argparse

from hmpd.cli.asking import add_client_options, order
from hmpd.service.wire import Command

add_arguments = add_client_options


def run(args: argparse.Namespace) -> int:
    return order(args, Command.RELOAD, done="Reloaded.", needless="Reloaded; nothing has changed.")
