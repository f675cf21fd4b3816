"""hmpd compare"""

import argparse
import json
import re
from contextlib import ExitStack, closing
from pathlib import Path

from tqdm import tqdm

from hmpd.cli.options import add_daemon_options, log_to_stderr
from hmpd.cli.serving import add_command, command_from, serving_settings
from hmpd.errors import InputError
from hmpd.linux.sensors import EnergyMeter
from hmpd.measure.background import workspace
from hmpd.measure.compare.comparison import Comparison
from hmpd.measure.compare.outcome import LABELS, Data, conclusion, in_words, outcome_of
from hmpd.measure.compare.verdict import HMPD
from hmpd.measure.jobs import Command
from hmpd.model import Decision
from hmpd.paths import default_state_dir
from hmpd.ports import Policy
from hmpd_sim.report import Trace, check_report_path, write_report

MIN_ROUNDS, MAX_ROUNDS = 2, 10_000
MAX_BESIDE = 255


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_daemon_options(parser)
    parser.add_argument("--runs", type=int, default=10, metavar="N", help="rounds (default: 10)")
    parser.add_argument(
        "--warmup", type=int, default=1, metavar="N", help="untimed rounds first (default: 1)"
    )
    parser.add_argument(
        "--beside",
        action="append",
        default=[],
        metavar="'COMMAND'",
        help="a shell command to run at the same time; may be repeated",
    )
    parser.add_argument(
        "--figure", metavar="REGEX", help="judge by a number in the output, as in '([0-9.]+) fps'"
    )
    parser.add_argument(
        "--lower-is-better", action="store_true", help="the figure is a cost, such as a latency"
    )
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a page")
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_command(parser)


def run(args: argparse.Namespace) -> int:
    commands, figure = _commands(args), _figure(args)
    for option, value, least in ("--runs", args.runs, MIN_ROUNDS), ("--warmup", args.warmup, 0):
        if not least <= value <= MAX_ROUNDS:
            raise InputError(
                f"{option}: expected a number from {least} to {MAX_ROUNDS}, not {value}"
            )
    if args.report:
        check_report_path(args.report)
    settings, state_dir = serving_settings(args), args.state_dir or default_state_dir()
    log_to_stderr()
    with workspace(args.runtime_dir, settings) as runtime_dir, ExitStack() as stack:
        if meter := EnergyMeter.find():
            stack.enter_context(closing(meter))
        comparison = Comparison(commands, figure, settings, state_dir, runtime_dir, meter)
        total = (args.runs + args.warmup) * len(comparison.arms)
        runs = comparison.play(args.runs, args.warmup)
        try:
            for _ in tqdm(runs, total=total, unit="run", leave=False, disable=None):
                pass
        except KeyboardInterrupt:
            if len(comparison.rounds) >= MIN_ROUNDS:  # they may have taken hours
                _tell(outcome_of(comparison, args.lower_is_better), args.json)
            raise
        outcome = outcome_of(comparison, args.lower_is_better)
        try:
            _tell(outcome, args.json)
        finally:  # also if nobody is reading any more, as after `| head`
            if args.report:
                _report(args.report, comparison, outcome)
    return 0


def _tell(outcome: Data, as_json: bool) -> None:
    print(json.dumps(outcome) if as_json else in_words(outcome), flush=True)


def _commands(args: argparse.Namespace) -> list[Command]:
    if not (words := command_from(args)):
        raise InputError("no command to time; write one as in `hmpd compare -- make -j8`")
    if len(args.beside) > MAX_BESIDE or not all(line.strip() for line in args.beside):
        raise InputError(f"--beside: expected up to {MAX_BESIDE} commands, none of them empty")
    return [Command.of(words), *map(Command.shell, args.beside)]


def _figure(args: argparse.Namespace) -> re.Pattern[str] | None:
    if args.figure is None:
        if args.lower_is_better:
            raise InputError("--lower-is-better needs --figure")
        return None
    try:
        return re.compile(args.figure, re.MULTILINE)
    except re.error as error:
        raise InputError(f"--figure '{args.figure}': {error}") from None


def _report(path: Path, comparison: Comparison, outcome: Data) -> None:
    traces = [_trace(comparison, arm) for arm in sorted(comparison.arms, key=HMPD.__ne__)]
    judged = outcome["measures"][outcome["judged_by"]]
    facts = {"Verdict": "none" if outcome["no_verdict"] else outcome["verdict"]}
    for arm, level in judged["levels"].items():
        facts[f"{judged['title'].capitalize()}, {LABELS[arm]}"] = f"{level['mean']:.4g}"
    source = (
        f"Measured on this machine in {outcome['rounds']} rounds, from a {outcome['model']} model. "
        f"{conclusion(outcome)} The charts show one more round, which was not timed."
    )
    title = f"hmpd compare: {outcome['commands'][0]}"
    write_report(path, title, traces, source=source, facts=facts)


def _trace(comparison: Comparison, arm: str) -> Trace:
    trace = Trace(LABELS[arm], comparison.machine)

    def watch(decision: Decision, policy: Policy) -> None:
        trace.add(decision, policy=policy)

    trace.finish(comparison.observe(arm, watch))
    return trace
