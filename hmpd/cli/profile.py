"""hmpd profile"""

import argparse
import json
import logging
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hmpd.cli import options
from hmpd.cli.serving import add_command, command_from, serving_settings
from hmpd.config import AuditSettings, LearningSettings, Settings
from hmpd.cpulist import format_cpus
from hmpd.errors import HmpdError, InputError
from hmpd.files.store import ModelStore
from hmpd.measure.background import reporting_to, running, workspace
from hmpd.measure.jobs import Command, run_jobs
from hmpd.measure.profile.profiler import STAY, Profile, Profiler
from hmpd.measure.profile.scenario import scenario_of
from hmpd.model import Machine
from hmpd.paths import default_state_dir
from hmpd.service.daemon import Daemon
from hmpd.text import printable, table, wrap

log = logging.getLogger(__name__)

INTERVAL_S = 0.25
DURATION_S = 20.0  # with --pid


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    options.add_classes(parser)
    options.add_state_dir(parser)
    add = parser.add_argument
    add("--runtime-dir", type=Path, metavar="DIR", help="where --pid sends its progress reports")
    add("--interval", type=float, default=INTERVAL_S, metavar="SECONDS", help="default: 0.25")
    add("--pid", type=int, action="append", default=[], help="a running process; may be repeated")
    add(
        "--duration",
        type=float,
        metavar="SECONDS",
        help=f"default: until the command ends, or {DURATION_S:g} with --pid",
    )
    add("--seed-model", action="store_true", help="teach the daemon's model what is measured")
    add("--scenario", type=Path, metavar="FILE.toml", help="write a scenario for `hmpd sim`")
    add("--json", action="store_true", help="print JSON")
    add_command(parser)


def run(args: argparse.Namespace) -> int:
    words = command_from(args)
    _check(args, words)
    settings = _settings(args)
    store = ModelStore(args.state_dir or default_state_dir())
    options.log_to_stderr()
    with workspace(args.runtime_dir, settings) as folder:
        daemon = Daemon(settings, store.folder, folder, args.pid or [os.getpid()], embedded=True)
        profiles, failure = _measure(daemon, words, args.duration)
    machine, policy = daemon.manager.machine, daemon.manager.loop.policy
    measured = [profile for profile in profiles if profile.phases]
    if not measured:
        if failure and not profiles:
            raise failure
        raise HmpdError(f"{_why_nothing(profiles, machine, settings)}\n{failure or ''}".strip())
    text = json.dumps(_data(machine, profiles)) if args.json else _words(machine, profiles)
    try:
        print(text, flush=True)
    finally:  # also if nobody is reading any more, as after `| head`
        if args.scenario:
            args.scenario.write_text(scenario_of(machine, measured), encoding="utf-8")
            log.info("wrote a scenario; try `hmpd sim %s`", printable(str(args.scenario)))
        if args.seed_model:
            store.replace(policy)  # so that a running daemon takes it up
            log.info("seeded the model in %s", printable(str(store.folder)))
    if failure:
        raise failure
    return 0


def _check(args: argparse.Namespace, words: Sequence[str]) -> None:
    if bool(words) == bool(args.pid):
        raise InputError("give either a command, as in `hmpd profile -- xz big.tar`, or --pid")
    if args.duration is not None and not args.duration > 0:
        raise InputError(f"--duration: expected more than 0 seconds, not {args.duration:g}")
    if path := args.scenario:
        writable = os.access(path if path.exists() else path.parent, os.W_OK)
        if path.is_dir() or not (path.parent.is_dir() and writable):
            raise InputError(f"--scenario {path}: cannot write a file there")


def _settings(args: argparse.Namespace) -> Settings:
    settings = replace(serving_settings(args), audit=AuditSettings(share=0))
    if settings.daemon.dry_run:
        raise InputError("daemon.dry_run is set, but a profile has to move threads")
    if not args.seed_model:
        return replace(settings, learning=LearningSettings("kernel"))
    if settings.learning.policy != "cmac":
        raise InputError(f"--seed-model teaches 'cmac', not {settings.learning.policy!r}")
    return settings


def _measure(
    daemon: Daemon, words: Sequence[str], duration_s: float | None
) -> tuple[list[Profile], HmpdError | None]:
    """What was measured counts, even after Ctrl-C or the command's failure."""
    daemon.manager.saving = False
    daemon.manager.orders = profiler = Profiler(daemon.manager.loop)
    duration_s = duration_s or (math.inf if words else DURATION_S)
    failure = None
    with running(daemon, profiler.watch, duration_s) as done, suppress(KeyboardInterrupt):
        try:
            if words:
                environment = reporting_to(daemon.progress_path.parent)
                run_jobs([Command.of(words)], environment, "shown", limit_s=duration_s)
            else:
                done.result()
        except HmpdError as error:
            failure = error
    return list(profiler.profiles()), failure


def _why_nothing(profiles: Sequence[Profile], machine: Machine, settings: Settings) -> str:
    if profiles:
        return "\n".join(["no thread could be measured", *_problems(profiles)])
    least_s = STAY * (len(machine.classes) + 2) * settings.daemon.interval
    return f"no thread was busy for long enough to measure, which is about {least_s:g} s"


def _problems(profiles: Sequence[Profile]) -> Iterator[str]:
    for profile in profiles:
        if profile.problem:
            thread = profile.thread
            yield wrap(f"{thread.name} ({thread.tid}): {profile.problem}", rest="  ")


def _data(machine: Machine, profiles: Sequence[Profile]) -> object:
    def figures(profile: Profile) -> dict[str, object]:
        ipc = {name: profile.mean(rank, "ipc") for rank, name in enumerate(machine.named)}
        speedups = dict(zip(machine.named, profile.speedups, strict=True))
        return {"speedups": speedups, "ipc": ipc, "busy": profile.mean(0, "demand")}

    threads = [
        {
            "tid": profile.thread.tid,
            "pid": profile.thread.pid,
            "program": printable(profile.thread.program),
            "name": printable(profile.thread.name),
            "counted": profile.counted,
            "tours": profile.tours,
            "problem": profile.problem,
            **(figures(profile) if profile.phases else dict.fromkeys(("speedups", "ipc", "busy"))),
            "phases": [
                {"share": phase.share, "length_s": phase.length_s}
                | figures(profile._replace(phases=[phase]))
                for phase in profile.phases
            ],
        }
        for profile in profiles
    ]
    classes = [{"name": core.name, "cpus": sorted(core.cpus)} for core in machine.classes]
    return {"classes": classes, "threads": threads}


def _words(machine: Machine, profiles: Sequence[Profile]) -> str:
    names = list(machine.named)

    def figures(profile: Profile) -> list[str]:
        ipcs = (profile.mean(rank, "ipc") for rank in range(len(names)))
        return [
            f"{profile.mean(0, 'demand'):.0%}",
            *(f"{speedup:.2f}x" for speedup in profile.speedups),
            "/".join(f"{ipc:.2f}" if ipc else "-" for ipc in ipcs),
        ]

    rows = []
    measured = [profile for profile in profiles if profile.phases]
    for profile in measured:
        thread, phases = profile.thread, profile.phases
        rows.append([thread.name, thread.tid, profile.tours, len(phases), *figures(profile)])
        for phase in phases if phases[1:] else ():
            label = f"  for {phase.length_s:.1f} s"
            rows.append(
                [label, "", "", f"{phase.share:.0%}", *figures(profile._replace(phases=[phase]))]
            )
    header = ["thread", "tid", "tours", "phases", "busy", *names, "IPC"]
    counted = " and ".join(sorted({profile.counted or "" for profile in measured}))
    classes = ", ".join(f"{core.name} {format_cpus(core.cpus)}" for core in machine.classes)
    method = (
        f"Speedups are against {names[-1]}, counting {counted}. A tour visits each class "
        f"({classes}) once. IPC is by class, and needs hardware counters."
    )
    body = table(header, rows, right=range(1, len(header)))
    return "\n".join([body, "", wrap(method), *_problems(profiles)])
