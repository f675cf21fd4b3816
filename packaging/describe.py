"""Prints the manual page, or a shell's completions, from the command's own parser.

Usage: describe.py manual | bash | fish | zsh
"""

import argparse
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import shtab
from argparse_manpage.manpage import Manpage

from hmpd import __version__
from hmpd.cli.main import build_parser


def manual() -> str:
    os.environ["COLUMNS"] = "10000"  # man does the wrapping
    parser = build_parser()
    parser.description = None
    for action in _actions(parser):
        if isinstance(action, argparse._SubParsersAction):
            for summary in action._choices_actions:
                if action.choices[summary.dest].description:  # which says the same again
                    summary.help = None
    page = Manpage(parser, format="single-commands-section")
    page.source, page.manual = f"hmpd {__version__}", "hmpd manual"
    page.description = "learn which threads deserve a machine's big cores"
    page.parse_include(Path(__file__).with_name("manual.roff"))
    return str(page)


def completions(shell: str) -> str:
    parser = build_parser()
    for action in _actions(parser):
        if action.type is Path or action.metavar == "FILE":
            vars(action)["complete"] = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE
    return shtab.complete(parser, shell)


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _actions(command)


if __name__ == "__main__":
    print(manual() if sys.argv[1] == "manual" else completions(sys.argv[1]))
