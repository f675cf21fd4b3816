"""Checks the daemon, `profile`, `compare` and the demo on real workers that emulate a little core.

python -m benchmarks workers [CHECK]... [--repeats 3] [--rounds 20]

The workers slow themselves by known factors on all CPUs but the last, so the right answers are
known. It wants the machine to itself for about seven minutes. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.targets import Outcome, conclude
from hmpd.cpulist import format_cpus
from hmpd.errors import unknown
from hmpd.measure import worker
from hmpd.measure.demo.workers import KINDS, daemon_over, emulated_cores, workers_on
from hmpd.measure.session import workspace

PAIR = emulated_cores(sorted(os.sched_getaffinity(0)))
BIG, LITTLE = map(format_cpus, PAIR.classes)
SETTLED_S, GLANCES, GLANCE_S = 9.0, 100, 0.05
LEAST_ON_BIG, MOST_ERROR, LONGEST_DEMO_S = 0.8, 0.1, 60


def placement(args: argparse.Namespace) -> Iterator[Outcome]:
    """From a cold model. Whichever --pid it is, the cruncher starts on the little CPU."""
    shares = [_share_on_big(first) for _ in range(args.repeats) for first in KINDS]
    target = f"the cruncher is on big {LEAST_ON_BIG:.0%} of the time from the tenth second"
    yield Outcome(target, _spread(shares, ".0%"), min(shares) >= LEAST_ON_BIG)


def _share_on_big(first: str) -> float:
    starts = PAIR.start_cpus if first == "streamer" else PAIR.start_cpus[::-1]
    with (
        workspace(None) as (_, folder),
        workers_on(PAIR._replace(start_cpus=starts), first, folder) as running,
        daemon_over(running, PAIR, folder),
    ):
        running.begin()
        time.sleep(SETTLED_S)
        hits = 0
        for _ in range(GLANCES):
            hits += "cruncher" in running.on_big()
            time.sleep(GLANCE_S)
    return hits / GLANCES


def profile(args: argparse.Namespace) -> Iterator[Outcome]:
    both = " & ".join(_worker(kind, seconds=6) for kind in KINDS)
    runs = [_measure("profile", "--", "sh", "-c", f"{both}; wait") for _ in range(args.repeats)]
    for kind, truth in worker.SLOWDOWNS.items():
        found = [t["speedups"]["big"] for run in runs for t in run["threads"] if t["name"] == kind]
        met = len(found) == len(runs) and all(abs(x / truth - 1) <= MOST_ERROR for x in found)
        target = f"profile finds the {kind}'s {truth:g}x within {MOST_ERROR:.0%}"
        yield Outcome(target, _spread(found, ".2f"), met)


def compare(args: argparse.Namespace) -> Iterator[Outcome]:
    cruncher, streamer = (_worker(kind, seconds=2) for kind in KINDS)
    options = ("--runs", str(args.rounds), "--interval", "0.1", "--figure", "([0-9.]+) units/s")
    outcome = _measure("compare", *options, "--beside", streamer, "--", *shlex.split(cruncher))
    mean, low, high = outcome["measures"]["figure"]["changes"]["hmpd"].values()
    figure = f"{mean:+.1%} ({low:+.1%} to {high:+.1%})"
    yield Outcome("compare finds the gain", figure, outcome["verdict"] == "better")


def demo(args: argparse.Namespace) -> Iterator[Outcome]:
    runs, lengths_s = [], []
    for _ in range(args.repeats):
        began = time.monotonic()
        runs.append(_hmpd("demo"))
        lengths_s.append(time.monotonic() - began)
    shares = _spread((run["cpu_share"] for run in runs), ".0%")
    for target, gains in {
        f"the demo shows a gain, with {shares} of the CPUs": [
            run["throughput"]["hmpd"] / run["throughput"]["kernel"] - 1 for run in runs
        ],
        "and in the time that the workers ran": [run["gain_while_running"] for run in runs],
    }.items():
        yield Outcome(target, _spread(gains, "+.1%"), min(gains) > 0)
    target = f"the demo ends within {LONGEST_DEMO_S} s"
    yield Outcome(target, _spread(lengths_s, ".0f"), max(lengths_s) < LONGEST_DEMO_S)


CHECKS = {check.__name__: check for check in (placement, profile, compare, demo)}


def _worker(kind: str, seconds: float) -> str:
    words = [kind, f"--little={LITTLE}", f"--seconds={seconds}"]
    return shlex.join([sys.executable, "-m", worker.__name__, *words])


def _measure(command: str, *words: str) -> Any:
    """With a cold model, and none of this machine's configuration."""
    with TemporaryDirectory() as state:
        usual = ("--classes", f"{BIG}/{LITTLE}", "--state-dir", state, "--config", os.devnull)
        return _hmpd(command, *usual, *words)


def _hmpd(command: str, *words: str) -> Any:
    line = [sys.executable, "-m", "hmpd", command, "--json", *words]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def _spread(values: Iterable[float], form: str) -> str:
    return ", ".join(format(value, form) for value in sorted(values))


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--repeats", type=int, default=3, metavar="COUNT")
    parser.add_argument("--rounds", type=int, default=20, metavar="COUNT", help="for compare")
    args = parser.parse_args()
    for name in set(args.checks) - CHECKS.keys():
        parser.error(unknown("check", name, CHECKS))
    if args.repeats < 1:
        parser.error(f"--repeats: expected at least 1, not {args.repeats}")
    if not LITTLE:
        parser.error("these checks need two CPUs")
    print("Real processes, on emulated cores.\n", flush=True)
    return conclude([outcome for name in args.checks or CHECKS for outcome in CHECKS[name](args)])


if __name__ == "__main__":
    sys.exit(main())
