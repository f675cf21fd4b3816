"""hmpd run"""

import argparse
import math
import signal

from hmpd.cli.options import log_to_stderr
from hmpd.cli.serving import add_serving_options, daemon_from
from hmpd.errors import InputError
from hmpd.paths import default_runtime_dir
from hmpd.service.notify import log_to_journal

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGXCPU)
UNUSED_SIGNALS = (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)  # these would kill it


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
    if not log_to_journal():
        log_to_stderr()
    # A signal that comes during the start waits for its handler.
    handled = {*STOP_SIGNALS, *UNUSED_SIGNALS, signal.SIGHUP}
    signal.pthread_sigmask(signal.SIG_BLOCK, handled)
    with daemon_from(args, args.runtime_dir or default_runtime_dir(), args.pid) as daemon:
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: daemon.stop())
        for number in UNUSED_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, lambda *_: daemon.request_reload())
        signal.pthread_sigmask(signal.SIG_UNBLOCK, handled)
        daemon.run(args.duration)
    return 0
