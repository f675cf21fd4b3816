"""What each refinement of `cmac` earns: its score with and without it. All is simulation.

Exits with 1 if one of them earns nothing.
"""

import argparse
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from typing import NamedTuple
from unittest.mock import patch

from tqdm import tqdm

from benchmarks.targets import Outcome, conclude
from hmpd.cli.main import main as hmpd
from hmpd.errors import unknown
from hmpd.stats import estimate


class Ablation(NamedTuple):
    changes: Mapping[str, object]  # by the name in hmpd.policy.cmac, what takes it out
    scenario: str = ""  # the bundled one that it is meant for
    case: str = ""  # or the referee's, whose programs vary more
    move_s: float = 0.0  # in place of the scenario's cost of a move


def always(value: object) -> object:
    return lambda *_: value


ABLATIONS = {
    "groups": Ablation({"verdicts._coupled": always("")}, "barrier"),
    "phases": Ablation({"stay.PHASE_CHANGE": 1e9}, "phases"),
    "halves": Ablation({"auction.AT_ONCE": 1}, "cache"),
    "holding": Ablation({"holding.ENOUGH": 1e9}, "restless"),
    "demand": Ablation({"track.Track.demand": always(float("inf"))}, "sleepers"),
    "siblings": Ablation({"load.Load.sibling_load": always(0.0)}, "smt"),
    "exploration": Ablation({"bid.OPTIMISM": 0}, case="measured"),
    "revision": Ablation({"learner.REVISIONS": ()}, case="foreign"),
    "letting-go": Ablation({"holding.Holding.needed": True}, case="foreign"),
    "urgency": Ablation({"foresight.FAITH": 0}, case="foreign"),
    "trend": Ablation({"trend.Trend.at": always(0.0)}, case="job-queue"),
    "known": Ablation({"directory.Directory.__contains__": always(False)}, case="job-queue"),
    "mismatch": Ablation({"learner.MISS_SLACK": 1e9}, case="one-big"),
    "toll": Ablation(
        {"auction.PAYBACK": 1e9, "objective.Throughput.least_gain": 0}, "build", move_s=0.5
    ),
    "checking": Ablation({"learner.Learner._check": always(None)}, case="drift"),
}


@contextmanager
def without(name: str) -> Iterator[None]:
    with ExitStack() as stack:
        for target, value in ABLATIONS[name].changes.items() if name else ():
            stack.enter_context(patch(f"hmpd.policy.cmac.{target}", value))
        yield


def simulated(ablation: Ablation, seed: int, lacking: str = "") -> float:
    from hmpd_sim import load_scenario, run  # the referee's many short runs do without it

    scenario = load_scenario(ablation.scenario)
    kernel = replace(scenario.kernel, move_s=ablation.move_s or scenario.kernel.move_s)
    with without(lacking):
        return run(replace(scenario, kernel=kernel), "cmac", seed).score


@cache
def refereed(referee: str, case: str, seed: int, lacking: str = "") -> float:
    player = [sys.executable, "-m", "benchmarks.learner", "--without", lacking, "replay", "-"]
    command = [sys.executable, referee, case, "--seed", str(seed), "--command", shlex.join(player)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout.split()[1])


def earnings(name: str, seeds: range, referee: str) -> Outcome:
    _, scenario, case, _ = ablation = ABLATIONS[name]
    if scenario:
        gains = [simulated(ablation, s) / simulated(ablation, s, name) - 1 for s in seeds]
    else:
        gains = [refereed(referee, case, s) - refereed(referee, case, s, name) for s in seeds]
    mean, low, high = estimate(gains)
    figure = f"{mean:+.1%} ({low:+.1%} to {high:+.1%}) of the {'score' if scenario else 'gap'}"
    return Outcome(f"{name} earns on {scenario or case}", figure, mean > 0)


def refinement(name: str) -> str:
    if name not in ABLATIONS:
        raise argparse.ArgumentTypeError(unknown("refinement", name, ABLATIONS))
    return name


def main() -> int:
    match sys.argv[1:]:
        case ["--without", name, *command]:
            with without(name):
                return hmpd(command)
    parser = argparse.ArgumentParser(prog="python -m benchmarks learner", description=__doc__)
    parser.add_argument("names", nargs="*", type=refinement, metavar="REFINEMENT")
    parser.add_argument("--seeds", type=int, default=5, choices=range(2, 101), metavar="COUNT")
    parser.add_argument("--first-seed", type=int, default=21, metavar="N")
    parser.add_argument("--referee", metavar="PATH", help="without it, some are skipped")
    args = parser.parse_args()
    wanted = args.names or list(ABLATIONS)
    skipped = [name for name in wanted if ABLATIONS[name].case and not args.referee]
    if skipped:
        print(f"Skipped for want of --referee: {', '.join(skipped)}.\n")
    names = tqdm([name for name in wanted if name not in skipped], leave=False, disable=None)
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    return conclude([earnings(name, seeds, args.referee) for name in names])


if __name__ == "__main__":
    sys.exit(main())
