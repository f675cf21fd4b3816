"""Profiles a command or running processes, from start to finish."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hmpd.config import AuditSettings, LearningSettings, Settings
from hmpd.errors import HmpdError, InputError
from hmpd.measure.background import discarding_reports, running
from hmpd.measure.class_speeds import ROUNDS, Speeds, can_time_classes, class_speeds
from hmpd.measure.jobs import Command, run_jobs
from hmpd.measure.profile.outcome import problems
from hmpd.measure.profile.profiler import STAY, Profile, Profiler
from hmpd.measure.session import workspace
from hmpd.model import Machine
from hmpd.ports import Policy
from hmpd.service.daemon import Daemon

DURATION_S = 20.0  # for processes that are running already


class Findings(NamedTuple):
    policy: Policy  # it has seen every sample, so it can be saved as a model
    profiles: list[Profile]
    speeds: Speeds | None  # of the whole command, if no thread's work could be counted
    failure: HmpdError | None  # the command's; what was measured until then counts


def profile(
    target: Command | Sequence[int],
    settings: Settings,
    state_dir: Path,
    *,
    runtime_dir: Path | None = None,
    duration_s: float | None = None,
    teach: bool = False,
    rounds: int = ROUNDS,
) -> Findings:
    """With `teach`, the policy learns from the tours. Raises HmpdError if nothing was measured."""
    command = target if isinstance(target, Command) else None
    pids = [os.getpid()] if isinstance(target, Command) else target
    settings = _for_touring(settings, teach)
    duration_s = duration_s or (math.inf if command else DURATION_S)
    failure, speeds, wall_s = None, None, 0.0
    with workspace(runtime_dir, settings) as (caller, folder):
        daemon = Daemon(settings, state_dir, folder, pids, embedded=True, steady=True)
        manager = daemon.manager
        manager.saving = False
        manager.orders = profiler = Profiler(manager.loop)
        blind = not manager.backend.counters.available
        with running(daemon, profiler.watch, duration_s) as done, suppress(KeyboardInterrupt):
            try:
                if command:
                    [outcome] = run_jobs([command], caller, "shown", limit_s=duration_s)
                    wall_s = 0.0 if outcome.cut_short else outcome.wall_s
                else:
                    done.result()
            except HmpdError as error:
                failure = error
        profiles = list(profiler.profiles())
        if not any(each.phases for each in profiles):
            if not (command and blind and rounds and can_time_classes(manager.machine, wall_s)):
                raise _nothing(profiles, failure, manager.machine, settings)
            with discarding_reports(folder):
                speeds = class_speeds(command, caller, manager.machine, rounds)
    return Findings(manager.loop.policy, profiles, speeds, failure)


def _for_touring(settings: Settings, teach: bool) -> Settings:
    settings = replace(settings, audit=AuditSettings(share=0))
    if settings.daemon.dry_run:
        raise InputError("daemon.dry_run is set, but a profile has to move threads")
    if not teach:
        return replace(settings, learning=LearningSettings("kernel"))
    if settings.learning.policy != "cmac":
        raise InputError(f"--seed-model teaches 'cmac', not {settings.learning.policy!r}")
    return settings


def _nothing(
    profiles: Sequence[Profile], failure: HmpdError | None, machine: Machine, settings: Settings
) -> HmpdError:
    if failure and not profiles:
        return failure
    least_s = STAY * (len(machine.classes) + 2) * settings.daemon.interval
    why = f"no thread was busy for long enough to measure, which is about {least_s:g} s"
    if profiles:
        why = "\n".join(["no thread could be measured", *problems(profiles)])
    return HmpdError(f"{why}\n{failure or ''}".strip())
