"""hmpd demo"""

import argparse
import json
from dataclasses import replace
from statistics import fmean
from typing import Any

from hmpd.measure.demo.script import Demo, Say, bars
from hmpd.measure.demo.workers import find_cores
from hmpd.measure.session import workspace
from hmpd.policy import make_policy
from hmpd.text import table, wrap
from hmpd_sim import runner
from hmpd_sim.library import load_scenario

SCENARIO = "rk3588"
SEEDS = range(8)
SIMULATED_S = 60.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print only the figures, as JSON")


def run(args: argparse.Namespace) -> int:
    say = (lambda _: None) if args.json else _say
    with workspace(None) as (_, folder):
        if isinstance(cores := find_cores(), str):
            figures = _simulate(cores, say)
        else:
            figures = Demo(cores, folder, say).run()
    say(
        "\nYour own programs will differ: `hmpd doctor` says whether hmpd can help on this "
        "machine, and `hmpd compare -- COMMAND` measures it."
    )
    if args.json:
        print(json.dumps(figures))
    return 0


def _say(text: str) -> None:
    lines = (line if line.startswith(" ") else wrap(line) for line in text.split("\n"))
    print("\n".join(lines), flush=True)


def _simulate(cause: str, say: Say) -> dict[str, Any]:
    scenario = replace(load_scenario(SCENARIO), duration_s=SIMULATED_S)
    say(
        f"{cause}, so the real loop and learner run on the simulator, and every figure is "
        f"simulated. The scenario is {SCENARIO}: {scenario.description}. Each figure is the mean "
        f"of {len(SEEDS)} starting places, over {scenario.duration_s:g} s."
    )
    kernel, first, second = [], [], []
    for seed in SEEDS:
        settings = runner.settings_for(scenario, "cmac", seed)
        pupil, heir = (make_policy(scenario.chip.machine, settings) for _ in range(2))
        kernel.append(runner.run(scenario, "kernel", seed))
        first.append(runner.run(scenario, pupil, seed))
        heir.restore(pupil.model())
        second.append(runner.run(scenario, heir, seed))
    results = {
        "the kernel alone": kernel,
        "hmpd's first start": first,
        "a second start, which remembers": second,
    }
    speeds = [fmean(result.weighted_speedup for result in runs) for runs in results.values()]
    moves = [fmean(result.moves for result in runs) for runs in results.values()]
    rows = zip(results, speeds, moves, strict=True)
    cells = [(f"   {label}", f"{speed:.2f}", f"{count:.1f}") for label, speed, count in rows]
    say("\n" + table((" ", "throughput", "moves"), cells, right=(1, 2)))
    say("\nThroughput over the starting places, in big cores' worth of work (simulated):")
    say(bars(speeds[0], speeds[2]))
    return {
        "cores": "simulated",
        "throughput": {"kernel": speeds[0], "hmpd": speeds[2]},
        "first_start": {"warm": False, "moves": moves[1]},
        "second_start": {"warm": True, "moves": moves[2]},
    }
