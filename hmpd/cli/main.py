"""Finds the command, runs it, and turns errors into one message and an exit status."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from hmpd import __version__
from hmpd.errors import HmpdError, InputError, unknown
from hmpd.text import printable

# Each is a module here, with `add_arguments(parser)` and `run(args) -> int`.
COMMANDS = {
    "demo": "watch hmpd learn on real workers, in under a minute",
    "doctor": "say whether hmpd can help on this machine",
    "topology": "show the classes of core",
    "run": "run the daemon in the foreground",
    "exec": "run a command, and manage only its threads",
    "restore": "undo what a dead daemon left pinned",
    "config": "check a configuration and print the settings in force",
    "status": "ask the running daemon what it is doing",
    "top": "watch classes and threads live",
    "explain": "say why a process's threads are where they are",
    "events": "follow the daemon's decisions",
    "pause": "release every thread, and leave placement to the kernel",
    "resume": "end a pause",
    "reload": "make the daemon read its configuration again",
    "pin": "hold a process or thread on a class",
    "release": "undo a pin",
    "model": "show, export, import or reset what was learned",
    "compare": "time a command with and without hmpd",
    "profile": "measure a program's speedup on each class",
    "replay": "run the control loop on a sample stream",
    "bug-report": "pack the topology and a short recording into one archive",
    "sim": "run the control loop on a simulated machine",
    "train": "train a policy in the simulator",
    "experiment": "rerun a published experiment",
}


def build_parser(only: Sequence[str] = tuple(COMMANDS)) -> argparse.ArgumentParser:
    """The parser, with arguments for `only` those commands, since each costs its imports."""
    parser = argparse.ArgumentParser(
        prog="hmpd", description="Learns which threads deserve this machine's big cores."
    )
    parser.add_argument("--version", action="version", version=f"hmpd {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in only or COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if only:
            _module(name).add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        named = [] if words[0].startswith("-") else words[:1]
        if named and named[0] not in COMMANDS:
            raise InputError(unknown("command", words[0], COMMANDS))
        args = build_parser(named).parse_args(words)
        status: int = _module(words[0]).run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (HmpdError, OSError) as error:
        print("hmpd:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        return error.status if isinstance(error, HmpdError) else 1
    except KeyboardInterrupt:
        return 130
    return status


def _module(command: str) -> ModuleType:
    """Import a command. numpy would start a BLAS thread for each CPU, which small arrays cannot
    use, so that is turned off for the import alone: programs that hmpd starts must not see it."""
    ours = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        return import_module(f"hmpd.cli.{command.replace('-', '_')}")
    finally:
        if ours:
            del os.environ["OPENBLAS_NUM_THREADS"]
