"""Times commands under the kernel alone, on the big cores only, and under hmpd."""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from hmpd.config import LearningSettings, Settings
from hmpd.core.audit_score import speed_of
from hmpd.errors import HmpdError
from hmpd.linux.sensors import EnergyMeter
from hmpd.measure.background import discarding_reports, reporting_to, running
from hmpd.measure.compare.verdict import BIG, HMPD, KERNEL, Run
from hmpd.measure.jobs import Command, Outcome, run_jobs
from hmpd.model import Decision, Reason
from hmpd.ports import Policy
from hmpd.service.daemon import Daemon
from hmpd.service.manager import Manager, checked_policy

RULE = "a rule"

Watch = Callable[[Decision, Policy], None]

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass
class Seen:
    """What hmpd had to go on, and what it did, in the timed runs."""

    intervals: int = 0
    acted_on: set[str] = field(default_factory=set)
    set_aside: set[Reason] = field(default_factory=set)
    pins: int = 0
    run_ns: Counter[str] = field(default_factory=Counter)  # by program

    def add(self, decision: Decision, _: Policy) -> None:
        self.intervals += 1
        self.pins += len(decision.masks)
        if Reason.RULE in decision.reasons.values():
            self.acted_on.add(RULE)
        self.set_aside.update(set(decision.reasons.values()) - {Reason.RULE})
        for thread in decision.sample.threads:
            self.run_ns[thread.program] += thread.run_ns
            if measured := speed_of(thread):
                self.acted_on.add(measured[0])


class Comparison:
    def __init__(
        self,
        commands: Sequence[Command],
        figure: re.Pattern[str] | None,
        settings: Settings,
        state_dir: Path,
        runtime_dir: Path,
        meter: EnergyMeter | None,
    ) -> None:
        self.commands, self.settings, self.meter = commands, settings, meter
        self._figure, self._state_dir, self._runtime_dir = figure, state_dir, runtime_dir
        self.machine = checked_policy(settings, scoped=True).machine
        allowed = os.sched_getaffinity(0)
        self.big = self.machine.classes[0].cpus & allowed
        self.arms = (KERNEL, BIG, HMPD) if self.big and self.big != allowed else (KERNEL, HMPD)
        self.rounds: list[dict[str, Run]] = []
        self.seen = Seen()
        self.warm: bool | None = None  # whether the first run under hmpd found a saved model
        self.kept = True  # whether each run left its model to the next
        self._printers: list[int] | None = None  # the commands that print the figure
        self._random = Random()

    def play(self, rounds: int, warm_ups: int) -> Iterator[str]:
        """Run the rounds, and name each run as it ends."""
        for number in range(-warm_ups, rounds):
            # Who starts first can settle who gets which core, so that is left to chance too.
            order = self._random.sample(range(len(self.commands)), len(self.commands))
            runs = {}
            for arm in self._random.sample(self.arms, len(self.arms)):
                runs[arm] = self._run(arm, order, self.seen if number >= 0 else Seen())
                yield arm
            if number >= 0:
                self.rounds.append(runs)

    def observe(self, arm: str, watch: Watch) -> Policy:
        """One more run, which is watched even if hmpd has no part in it, and so is not timed."""
        bystander = replace(self.settings, learning=LearningSettings("kernel"), rule=())
        with self._daemon(self.settings if arm == HMPD else bystander, watch) as manager:
            self._time(arm, range(len(self.commands)))
        return manager.loop.policy

    def _run(self, arm: str, order: Sequence[int], seen: Seen) -> Run:
        if arm != HMPD:
            with discarding_reports(self._runtime_dir):
                return self._time(arm, order)
        with self._daemon(self.settings, seen.add) as manager:
            if self.warm is None:
                self.warm = manager.warm
            run = self._time(arm, order)
        self.kept &= not manager.save_problem
        return run

    @contextmanager
    def _daemon(self, settings: Settings, watch: Watch) -> Iterator[Manager]:
        daemon = Daemon(settings, self._state_dir, self._runtime_dir, [os.getpid()], embedded=True)
        with running(daemon, lambda decision: watch(decision, daemon.manager.loop.policy)):
            yield daemon.manager

    def _time(self, arm: str, order: Sequence[int]) -> Run:
        joules, own_s = self.meter.joules() if self.meter else 0.0, time.process_time()
        shuffled = run_jobs(
            [self.commands[number] for number in order],
            reporting_to(self._runtime_dir),
            "all" if self._figure else "errors",
            self.big if arm == BIG else None,
        )
        own_s = time.process_time() - own_s if arm == HMPD else 0.0
        outcomes = [shuffled[order.index(number)] for number in range(len(order))]
        return Run(
            walls_s=tuple(outcome.wall_s for outcome in outcomes),
            cpu_s=sum(outcome.cpu_s for outcome in outcomes) + own_s,
            energy_j=self.meter.joules() - joules if self.meter else None,
            figures=self._figures(self._figure, outcomes) if self._figure else (),
        )

    def _figures(self, pattern: re.Pattern[str], outcomes: Sequence[Outcome]) -> tuple[float, ...]:
        found = [read_figure(pattern, outcome.output) for outcome in outcomes]
        printers = [number for number, figure in enumerate(found) if figure is not None]
        self._printers = self._printers or printers or [0]
        for number in self._printers:
            if found[number] is None:
                ending = outcomes[number].output.strip()[-200:]
                raise HmpdError(
                    f"--figure '{pattern.pattern}' matches nothing in the output of "
                    f"`{self.commands[number].text}`, which ends {ending!r}"
                )
        return tuple(found[number] or 0.0 for number in self._printers)


def read_figure(pattern: re.Pattern[str], output: str) -> float | None:
    """The last match: its first group, or else all of it."""
    matches = list(pattern.finditer(_COLOUR.sub("", output).replace("\r", "\n")))
    if not matches:
        return None
    text = matches[-1][1 if pattern.groups else 0] or ""
    try:
        figure = float(re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text))  # as in 1,234.5
    except ValueError:
        figure = math.nan
    if not 1e-30 < figure < 1e30:
        raise HmpdError(
            f"--figure '{pattern.pattern}' found {text[:80]!r}, which is not a positive number; "
            "put brackets round the number alone, as in '([0-9.]+) fps'"
        )
    return figure
