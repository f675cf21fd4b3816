"""hmpd release"""

import argparse

from hmpd.cli.asking import add_client_options, add_target, show
from hmpd.service.client import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target(parser)
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    answer = ask(args.runtime_dir, "release", {"id": args.id})
    released = ", ".join(map(str, answer["released"]))
    text = f"Released {released}." if released else f"There was no pin on {args.id}."
    return show(args, answer, lambda _: text)
