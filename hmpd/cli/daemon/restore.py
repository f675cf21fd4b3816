"""hmpd restore: undo what a dead daemon left pinned."""

import argparse
import json
import shutil
from contextlib import suppress
from pathlib import Path

from hmpd.errors import HmpdError
from hmpd.linux.pins.recovery import restore
from hmpd.linux.runtime_dir import LockedError, exclusive
from hmpd.paths import default_runtime_dir, private_runtime_dirs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime-dir",
        type=Path,
        metavar="DIR",
        help="where the daemon kept its ledger (default: the usual folder, and those of `exec`)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    released, problems = 0, []
    for folder in () if args.runtime_dir else private_runtime_dirs():
        try:
            released += _restore_private(folder)
        except HmpdError as error:  # no reason to leave the other folders' threads pinned
            problems.append(error)
    try:
        released += restore(args.runtime_dir or default_runtime_dir())
    except LockedError as error:
        if not (released or problems):
            raise LockedError(f"{error}; it releases its threads when it stops") from None
    except HmpdError as error:
        problems.append(error)
    if problems:
        raise type(problems[0])("\n".join(map(str, problems)))
    if args.json:
        print(json.dumps({"released": released}))
    elif released:
        print(f"Released {released} {'thread' if released == 1 else 'threads'}.")
    else:
        print("No thread needed releasing.")
    return 0


def _restore_private(folder: Path) -> int:
    """Clear up after an `hmpd exec` that was killed, and leave one that is running alone."""
    released = 0
    if (folder / "lock").exists():  # else it is only just starting
        with suppress(LockedError):
            released = restore(folder)
            with exclusive(folder):
                shutil.rmtree(folder, ignore_errors=True)  # it may be read-only
    return released
