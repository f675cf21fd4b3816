"""`hmpd bug-report`: the topology, versions and a short dry run, in one archive."""

import argparse
import json
import logging
import os
import platform
import re
import shlex
import time
from contextlib import closing, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from hmpd import __version__
from hmpd.cli import options
from hmpd.config import Settings
from hmpd.core.loop import Loop
from hmpd.errors import InputError
from hmpd.files import archive
from hmpd.files.aliases import Aliases
from hmpd.files.store import ModelStore
from hmpd.files.stream import Recorder
from hmpd.linux.backend import LinuxBackend
from hmpd.linux.topology import configured_topology, read_topology, topology_files
from hmpd.paths import default_state_dir
from hmpd.policy import make_policy
from hmpd.text import printable

MAX_DURATION_S = 300

log = logging.getLogger(__name__)

_SERIAL_NUMBER = re.compile(rb"^Serial\s*:.*\n?", re.MULTILINE)  # in some boards' /proc/cpuinfo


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
    settings = replace(settings, daemon=replace(settings.daemon, dry_run=True))
    files = {str(path.relative_to("/")): path.read_bytes() for path in topology_files()}
    if "proc/cpuinfo" in files:
        files["proc/cpuinfo"] = _SERIAL_NUMBER.sub(b"", files["proc/cpuinfo"])
    versions = _versions() | ({"host": platform.node()} if args.keep_names else {})
    detected = False
    try:
        detected = bool(read_topology())
        files[archive.RECORDING], versions["counters"] = _record(settings, args)
    except Exception as error:  # this may be the very bug
        if detected and isinstance(error, InputError):  # a wrong option or rule
            raise
        kind = type(error).__name__
        log.warning("the report has no recording: %s", printable(f"{kind}: {error}"))
        versions["recording" if detected else "topology"] = f"failed: {kind}"
    files["versions.json"] = json.dumps(versions, indent=2).encode() + b"\n"
    data = archive.pack(files)
    with open(args.file, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(data)
    result = {"path": str(args.file), "bytes": len(data), "names_kept": args.keep_names}
    print(
        json.dumps(result) if args.json else _as_text(args, len(data), archive.RECORDING in files)
    )
    return 0


def _record(settings: Settings, args: argparse.Namespace) -> tuple[bytes, str]:
    """The recording, and a word on the counters. A dry run of its own, so it needs no daemon."""
    settings.check_against(configured_topology(settings).machine)
    aliases = None if args.keep_names else Aliases(settings)
    with TemporaryDirectory(prefix="hmpd-") as scratch:
        path = Path(scratch, archive.RECORDING)
        backend = LinuxBackend(settings, Path(scratch), args.pid)
        with closing(backend), closing(Recorder(path)) as recorder:
            policy = make_policy(backend.machine, aliases.settings if aliases else settings)
            if args.keep_names:
                ModelStore(args.state_dir or default_state_dir()).peek(policy)
            loop = Loop(policy)
            recorder.begin(policy)
            log.info("recording for %g s; no thread is moved", args.duration)
            for _ in range(max(1, round(args.duration / settings.daemon.interval))):
                time.sleep(min(args.duration, settings.daemon.interval))
                sample = backend.sample()
                if backend.machine != policy.machine:
                    log.warning("the CPUs changed, so the recording ends early")
                    break
                recorder.write(loop.step(aliases.apply(sample) if aliases else sample))
            counters = backend.counters.problem or "no problem met"
        return path.read_bytes(), counters


def _versions() -> dict[str, str]:
    found = {
        "hmpd": __version__,
        "python": platform.python_version(),
        "kernel": platform.release(),
        "architecture": platform.machine(),
    }
    with suppress(OSError):
        found["distribution"] = platform.freedesktop_os_release()["PRETTY_NAME"]
    for package in ("numpy", "psutil", "pyzmq", "systemd-python"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _as_text(args: argparse.Namespace, size: int, recorded: bool) -> str:
    word = printable(shlex.quote(str(args.file)))
    names = "kept" if args.keep_names else "replaced"
    return (
        f"Wrote {word} ({size / 1000:.0f} kB).\n"
        f"The names of programs, threads, cgroups and users are {names}. To look inside:\n"
        f"  hmpd topology --root {word}" + f"\n  hmpd replay {word}" * recorded
    )
