"""`hmpd replay`: the control loop on a sample stream."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from hmpd.cli import options
from hmpd.config import Settings
from hmpd.errors import InputError
from hmpd.files.replay import Replay
from hmpd.files.store import ModelStore
from hmpd.files.stream import Header, affinity_to_json, read_stream
from hmpd.model import Decision
from hmpd.policy import find_policy, make_policy
from hmpd.ports import Policy

GZIP_MAGIC = b"\x1f\x8b"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="a stream or a bug report; - is standard input"
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="default: the stream's own settings"
    )
    options.add_policy(parser)
    options.add_state_dir(parser)
    parser.add_argument(
        "--continue",
        dest="resume",
        action="store_true",
        help="start from the model in --state-dir, not from a recording's own",
    )
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page of charts")


def run(args: argparse.Namespace) -> int:
    options.log_to_stderr()
    if args.resume and not args.state_dir:
        raise InputError("--continue needs --state-dir")
    store = ModelStore(args.state_dir) if args.state_dir else None
    replay = Replay(_PolicyMaker(args), store, args.resume)
    name = "standard input" if args.file == "-" else args.file
    with _opened(args.file) as file:
        decisions = replay.play(read_stream(file, name))
        if args.report:
            decisions = _reported(decisions, replay, args.report, name)
        for decision in decisions:
            print(json.dumps(affinity_to_json(decision.masks)), flush=True)
            for notice in decision.notices:
                log.info("%g s: %s", decision.sample.time_s, notice.text)
    replay.save()
    return 0


@contextmanager
def _opened(word: str) -> Iterator[IO[bytes]]:
    if word == "-":
        yield sys.stdin.buffer
        return
    with ExitStack() as stack:
        try:
            path = Path(word)
            file = None if path.is_dir() else stack.enter_context(path.open("rb"))
            if file is None or file.peek(2).startswith(GZIP_MAGIC):
                from hmpd.files.archive import RECORDING, as_root  # tarfile is slow to import

                word = f"{word}: {RECORDING}"
                file = stack.enter_context(
                    (stack.enter_context(as_root(path)) / RECORDING).open("rb")
                )
        except OSError as error:
            raise InputError(f"{word}: {error.strerror}") from None
        yield file


def _reported(
    decisions: Iterator[Decision], replay: Replay, path: Path, name: str
) -> Iterator[Decision]:
    """Pass the decisions on, and write the page after the last."""
    from hmpd_sim.report import Trace, check_report_path, write_report

    check_report_path(path)
    trace, count = None, 0
    for decision in decisions:
        policy, count = replay.loop.policy, count + 1
        trace = trace or Trace("as in the stream", policy.machine)
        trace.machine = policy.machine
        trace.add(decision, policy=policy)
        yield decision
    policy = replay.loop.policy
    trace = trace or Trace("", policy.machine)
    trace.finish(policy)
    source = "Placements and speeds come from the stream; masks and beliefs from this replay."
    facts = {"Policy": policy.settings.learning.policy, "Intervals": f"{count:,}"}
    write_report(path, f"hmpd replay: {Path(name).name}", [trace], source=source, facts=facts)


class _PolicyMaker:
    """Takes settings from the command line, else from the stream, and never from /etc."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._configured = options.settings_from(args) if args.config else None
        self._name = args.policy.strip().lower() if args.policy is not None else None
        self._from_stream = Settings()
        self._first = True
        find_policy(self._settings().learning.policy)  # before waiting for a line

    def __call__(self, header: Header) -> Policy:
        self._from_stream = header.settings or self._from_stream
        settings = self._settings()
        try:
            # Later headers, and the daemon that made a recording, may have lost a class to hotplug.
            if self._first and (self._configured or not header.recorded):
                settings.check_against(header.machine)
            self._first = False
            return make_policy(header.machine, settings)
        except InputError as error:
            raise InputError(f"{header.place}: {error}") from None

    def _settings(self) -> Settings:
        settings = self._configured or self._from_stream
        if self._name is None or self._name == settings.learning.policy:
            return settings
        return replace(settings, learning=replace(settings.learning, policy=self._name, options={}))
