"""`hmpd replay`: the control loop on a sample stream."""

import argparse
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from hmpd.cli import options
from hmpd.config import Settings
from hmpd.errors import InputError
from hmpd.files.replay import Replay
from hmpd.files.store import ModelStore
from hmpd.files.stream import Header, affinity_to_json, read_stream
from hmpd.policy import find_policy, make_policy
from hmpd.ports import Policy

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


def run(args: argparse.Namespace) -> int:
    options.log_to_stderr()
    if args.resume and not args.state_dir:
        raise InputError("--continue needs --state-dir")
    store = ModelStore(args.state_dir) if args.state_dir else None
    replay = Replay(_PolicyMaker(args), store, args.resume)
    with _opened(args.file) as (file, name):
        for decision in replay.play(read_stream(file, name)):
            print(json.dumps(affinity_to_json(decision.masks)), flush=True)
            for notice in decision.notices:
                log.info("%g s: %s", decision.sample.time_s, notice.text)
    replay.save()
    return 0


@contextmanager
def _opened(word: str) -> Iterator[tuple[IO[bytes], str]]:
    if word == "-":
        yield sys.stdin.buffer, "standard input"
        return
    try:
        file = Path(word).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"{word}: {error.strerror}") from None
    with file:
        yield file, word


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
