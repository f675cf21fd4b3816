"""hmpd resume"""

import argparse

from hmpd.cli.asking import add_client_options, show
from hmpd.service.client import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    answer = ask(args.runtime_dir, "resume")
    text = "Resumed." if answer["changed"] else "It was not paused."
    return show(args, answer, lambda _: text)
