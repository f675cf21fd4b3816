"""hmpd exec"""

import argparse
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hmpd.cli.daemon_options import (
    add_command,
    add_name,
    add_serving_options,
    command_from,
    serving_settings,
)
from hmpd.cpulist import MAX_CPUS
from hmpd.errors import HmpdError, InputError
from hmpd.imports import import_without_blas_threads
from hmpd.launch.choice import Choice, given_shape, remembered_shape
from hmpd.launch.embedded_daemon import DaemonOptions
from hmpd.launch.signals import die_of
from hmpd.launch.supervisor import Result, supervise
from hmpd.linux.topology import configured_topology
from hmpd.model import Decision, Machine
from hmpd.paths import default_state_dir
from hmpd.text import printable

if TYPE_CHECKING:
    from hmpd.ports import Policy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_name(parser, "use the shape that `tune` remembered under this name")
    add = parser.add_argument
    add("--class", dest="class_name", metavar="CLASS", help="start on this class, whatever is kept")
    add("--threads", type=int, metavar="N", help="start with so many, whatever is kept")
    add("--summary", action="store_true", help="at the end, say what hmpd did")
    add("--report", type=Path, metavar="FILE.html", help="at the end, write a page")
    add_serving_options(parser)
    add_command(parser)
    parser.usage = "%(prog)s [OPTIONS] -- COMMAND..."


def run(args: argparse.Namespace) -> int:
    if not (words := command_from(args)):
        raise InputError("no command to run; write one as in `hmpd exec -- make -j8`")
    if args.threads is not None and not 1 <= args.threads <= MAX_CPUS:
        raise InputError(f"--threads: expected a number from 1 to {MAX_CPUS}, not {args.threads}")
    settings, state_dir = serving_settings(args), _state_dir(args)
    machine = configured_topology(settings).machine
    if args.class_name is not None or args.threads:
        choice = given_shape(words, machine, args.class_name, args.threads)
    else:
        choice = remembered_shape(words, machine, state_dir, args.name)
    if choice.problem:
        _say(f"starting the command with no shape: {choice.problem}")
    options = DaemonOptions(settings, state_dir, args.runtime_dir, args.record)
    options = options._replace(
        reread=partial(serving_settings, args), at_once=bool(args.record or args.report)
    )
    if args.summary or args.report:
        result = _watched(args, choice, machine, options)
    else:
        result = supervise(choice, machine, options, _say)
    if result.status < 0:
        die_of(-result.status)
    status = result.status if result.status >= 0 else 128 - result.status
    if result.importing:
        os._exit(status)
    return status


def _state_dir(args: argparse.Namespace) -> Path | None:
    """A container's user may have no home, and the command must run all the same."""
    if args.state_dir and os.path.isfile(args.state_dir):  # noqa: PTH113 (pathlib's may raise)
        raise InputError(f"{args.state_dir}: the state directory is a file")
    with suppress(InputError):
        return Path(args.state_dir or default_state_dir())
    return None


def _watched(
    args: argparse.Namespace, choice: Choice, machine: Machine, options: DaemonOptions
) -> Result:
    from hmpd.launch.summary import Summary

    summary, trace = Summary(machine), None
    if args.report:
        reports = import_without_blas_threads("hmpd_sim.report")
        reports.check_report_path(args.report)
        trace = reports.Trace("hmpd", machine)

    def watch(decision: Decision, policy: "Policy") -> None:
        summary.add(decision)
        if trace:
            trace.add(decision, policy=policy)

    result = supervise(choice, machine, options._replace(watch=watch), _say)
    for line in summary.lines(choice.shape, result) if args.summary else ():
        _say(line)
    if trace:
        facts = {"Shape": str(choice.shape), "Wall time": f"{result.wall_s:.2f} s"}
        title, source = f"hmpd exec: {Path(choice.words[0]).name}", "Measured on this machine."
        try:
            reports.write_report(args.report, title, [trace], source=source, facts=facts)
        except HmpdError as error:  # the status stays the command's
            _say(str(error))
    return result


def _say(text: str) -> None:
    with suppress(OSError):  # the command must run, whatever has become of standard error
        print("hmpd:", printable(text), file=sys.stderr, flush=True)
