"""hmpd run"""

import argparse
import math
from functools import partial

from hmpd.cli.daemon_options import add_serving_options, daemon_from
from hmpd.errors import InputError
from hmpd.paths import default_runtime_dir
from hmpd.service.log_handler import log_in_background
from hmpd.service.signals import run_with_signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving_options(parser)
    parser.add_argument(
        "--pid",
        type=int,
        action="append",
        default=[],
        help="manage only this process and its descendants; may be repeated",
    )
    parser.add_argument(
        "--duration", type=float, default=math.inf, metavar="SECONDS", help="stop after so long"
    )


def run(args: argparse.Namespace) -> int:
    if not args.duration >= 0:
        raise InputError(f"--duration: expected 0 or more seconds, not {args.duration:g}")
    log_in_background(journal=True)
    make_daemon = partial(daemon_from, args, args.runtime_dir or default_runtime_dir(), args.pid)
    run_with_signals(make_daemon, lambda daemon: daemon.run(args.duration))
    return 0
