"""hmpd pause"""

import argparse

from hmpd.cli.asking import add_client_options, show
from hmpd.service.client import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    answer = ask(args.runtime_dir, "pause")
    text = "Paused: every thread is released." if answer["changed"] else "Already paused."
    return show(args, answer, lambda _: text)
