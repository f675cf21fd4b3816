"""What the commands that run a daemon share."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hmpd.cli.options import add_daemon_options, settings_from
from hmpd.config import DaemonSettings, Settings
from hmpd.files.shapes import checked_name
from hmpd.paths import default_state_dir

if TYPE_CHECKING:
    from hmpd.service.daemon import Daemon

MAX_IMPLIED_BUDGET = 0.25


def add_serving_options(parser: argparse.ArgumentParser) -> None:
    add_daemon_options(parser)
    parser.add_argument("--record", type=Path, metavar="FILE", help="write a stream for `replay`")


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="with its arguments"
    )


def add_name(parser: argparse.ArgumentParser, help_text: str) -> None:
    parser.add_argument("--name", type=shape_name, help=help_text)


def shape_name(text: str) -> str:
    try:
        return checked_name(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def command_from(args: argparse.Namespace) -> list[str]:
    return list(args.command[1:] if args.command[:1] == ["--"] else args.command)


def daemon_from(
    args: argparse.Namespace, runtime_dir: Path, pids: Sequence[int], embedded: bool = False
) -> "Daemon":
    from hmpd.service.daemon import Daemon  # `exec` starts its command without it

    reread = partial(serving_settings, args)
    state_dir = args.state_dir or default_state_dir()
    return Daemon(
        reread(), state_dir, runtime_dir, pids, record=args.record, reread=reread, embedded=embedded
    )


def serving_settings(args: argparse.Namespace) -> Settings:
    """Whoever types a short --interval means it, so the default budget grows to match."""
    settings, usual = settings_from(args), DaemonSettings()
    daemon = settings.daemon
    if args.interval is None or daemon.cpu_budget != usual.cpu_budget:
        return settings
    budget = min(usual.cpu_budget * max(1, usual.interval / daemon.interval), MAX_IMPLIED_BUDGET)
    return replace(settings, daemon=replace(daemon, cpu_budget=budget))
