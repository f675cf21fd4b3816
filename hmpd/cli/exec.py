"""hmpd exec"""

import argparse
import os
import shutil
from functools import partial

from hmpd.cli.options import log_to_stderr
from hmpd.cli.serving import add_command, add_serving_options, command_from, daemon_from
from hmpd.errors import InputError
from hmpd.linux.claims import claim
from hmpd.paths import make_private_runtime_dir
from hmpd.service.supervisor import die_of, supervise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serving_options(parser)
    add_command(parser)
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."


def run(args: argparse.Namespace) -> int:
    if not (command := command_from(args)):
        raise InputError("no command to run; write one as in `hmpd exec -- make -j8`")
    log_to_stderr()
    runtime_dir = args.runtime_dir or make_private_runtime_dir()
    try:
        with claim():
            make_daemon = partial(daemon_from, args, runtime_dir, [os.getpid()], embedded=True)
            status = supervise(command, make_daemon)
    finally:
        if not args.runtime_dir:
            shutil.rmtree(runtime_dir, ignore_errors=True)
    if status < 0:
        die_of(-status)
    return status if status >= 0 else 128 - status
