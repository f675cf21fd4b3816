"""`hmpd bug-report`: the topology, versions and a short dry run, in one archive."""

import argparse
import json
import os
import shlex
from pathlib import Path

from hmpd.cli import options
from hmpd.doctor.bug_report import gather
from hmpd.errors import InputError
from hmpd.files import archive
from hmpd.text import printable

MAX_DURATION_S = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = Path(f"{archive.FOLDER}.tar.gz")
    parser.add_argument(
        "file", nargs="?", type=Path, default=default, metavar="FILE", help=f"default: {default}"
    )
    parser.add_argument(
        "--duration", type=float, default=5, metavar="SECONDS", help="of the recording (default: 5)"
    )
    parser.add_argument(
        "--pid", type=int, action="append", default=[], help="record only this process tree"
    )
    parser.add_argument(
        "--keep-names",
        action="store_true",
        help="keep the names of programs, users and the host, and include the model",
    )
    options.add_config(parser)
    options.add_policy(parser)
    parser.add_argument("--interval", type=float, metavar="SECONDS", help="between samples")
    options.add_classes(parser)
    options.add_state_dir(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    options.log_to_stderr()
    if not 0 < args.duration <= MAX_DURATION_S:
        raise InputError(f"--duration: expected 0 to {MAX_DURATION_S} s, not {args.duration:g}")
    if args.file.is_dir() or not os.access(args.file.parent, os.W_OK):
        raise InputError(f"{args.file}: cannot write a file there")
    settings = options.settings_from(args)
    files = gather(settings, args.duration, args.pid, args.keep_names, args.state_dir)
    size = archive.write(args.file, files)
    result = {"path": str(args.file), "bytes": size, "names_kept": args.keep_names}
    print(json.dumps(result) if args.json else _as_text(args, size, archive.RECORDING in files))
    return 0


def _as_text(args: argparse.Namespace, size: int, recorded: bool) -> str:
    word = printable(shlex.quote(str(args.file)))
    names = "kept" if args.keep_names else "replaced"
    return (
        f"Wrote {word} ({size / 1000:.0f} kB).\n"
        f"The names of programs, threads, cgroups and users are {names}. To look inside:\n"
        f"  hmpd topology --root {word}" + f"\n  hmpd replay {word}" * recorded
    )
