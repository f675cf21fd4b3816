"""hmpd restore: undo what a dead daemon left pinned."""

import argparse
import json
from pathlib import Path

from hmpd.linux.pins.recovery import restore_all
from hmpd.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--runtime-dir",
        type=Path,
        metavar="DIR",
        help="where the daemon kept its ledger (default: the usual folder, and those of `exec`)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    released = restore_all(args.runtime_dir)
    if args.json:
        print(json.dumps({"released": released}))
    elif released:
        print(f"Released {counted(released, 'thread')}.")
    else:
        print("No thread needed releasing.")
    return 0
