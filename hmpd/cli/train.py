"""`hmpd train`: train a policy in the simulator, try it on a fresh run, and save its model."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from hmpd.cli import options
from hmpd.cli.bounds import whole_number
from hmpd.config.load import load_settings
from hmpd.errors import InputError
from hmpd.files.store import ModelStore
from hmpd.policy.published.learner import Learner
from hmpd.ports import Arrays, Policy
from hmpd.text import printable, table
from hmpd_sim import Scenario, load_scenario, runner, training

MODES = {
    "online": "one run from nothing",
    "iterative": "many runs of one scenario, going on from the saved model",
    "offline": "the same, for each of several scenarios in turn",
    "ensemble": "a model from nothing for each scenario, all with an equal say",
}
EPISODES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = " ".join(f"{mode}: {meaning}." for mode, meaning in MODES.items())
    add = parser.add_argument
    add("scenarios", nargs="+", metavar="SCENARIO", help="a bundled name, or a TOML file")
    add("--mix", action="append", metavar="A,B", help="other programs to run on it; may repeat")
    add("--policy", metavar="NAME", help="what learns (default: the configured one, or neural)")
    add("--mode", choices=MODES, help="default: iterative, or offline for several scenarios")
    add("--episodes", type=whole_number(1, 10**6), metavar="N", help=f"each (default: {EPISODES})")
    add("--steps", type=whole_number(1, 10**8), metavar="N", help="most intervals in an episode")
    add("--seed", type=whole_number(0, 10**6), default=1, metavar="N", help="default: 1")
    add("--config", type=Path, metavar="FILE", help="settings in place of the scenario's")
    add("--state-dir", type=Path, required=True, metavar="DIR", help="where the model is kept")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    options.log_to_stderr()
    scenarios = _scenarios(args)
    mode = args.mode or ("offline" if scenarios[1:] else "iterative")
    if (mode in ("offline", "ensemble")) != (len(scenarios) > 1):
        need = "one scenario or mix" if scenarios[1:] else "several scenarios or mixes"
        raise InputError(f"--mode {mode} takes {need}, not {len(scenarios)}")
    if mode == "online" and args.episodes not in (None, 1):
        raise InputError("--mode online is one episode; set its length with --steps")
    episodes = 1 if mode == "online" else args.episodes or EPISODES
    store, policy = ModelStore(args.state_dir), training.policy_for(scenarios[0], args.seed)
    _check(policy, mode, scenarios)
    args.state_dir.mkdir(0o700, parents=True, exist_ok=True)  # better to fail now than afterwards
    resumed = mode in ("iterative", "offline") and store.load(policy)

    speedups: list[float] = []
    models: list[Arrays] = []
    with tqdm(total=episodes * len(scenarios), unit=" episodes", leave=False, disable=None) as bar:
        for course in [[s] for s in scenarios] if mode == "ensemble" else [scenarios]:
            for result, trained in training.train(course, episodes, args.seed, policy.model()):
                speedups.append(result.weighted_speedup)
                model = trained.model()
                bar.update()
            models.append(model)
    policy = training.policy_for(scenarios[0], args.seed, *models)
    (store.save if resumed else store.replace)(policy)

    learning = policy.settings.learning
    tried = [_try(replace(s, settings=policy.settings), policy, args.seed) for s in scenarios]
    path = store.path(learning.policy)
    if args.json:
        about = {"policy": learning.policy, "options": dict(learning.options), "mode": mode}
        rest = {"resumed": resumed, "model": str(path), "episodes": speedups, "trials": tried}
        print(json.dumps(about | rest, indent=2))
    else:
        start = "the saved model" if resumed else "nothing"
        print(f"Trained {learning.policy} in simulation: {mode}, from {start}")
        _show(len(speedups), tried, path, policy)
    return 0


def _scenarios(args: argparse.Namespace) -> list[Scenario]:
    scenarios = []
    for name in args.scenarios:
        scenario = load_scenario(name)
        if args.config:
            scenario = replace(scenario, settings=load_settings(args.config))
        configured = scenario.settings.learning.policy
        default = configured if args.config or configured != "cmac" else "neural"
        scenario = training.with_policy(scenario, (args.policy or default).strip().lower())
        try:
            if args.steps:
                scenario = replace(scenario, duration_s=args.steps * scenario.interval_s)
            mixes = [training.with_programs(scenario, mix.split(",")) for mix in args.mix or ()]
        except ValueError as error:
            raise InputError(f"{name}, with these options: {error}") from None
        scenarios += mixes or [scenario]
    return scenarios


def _check(policy: Policy, mode: str, scenarios: Sequence[Scenario]) -> None:
    learning = policy.settings.learning
    if not policy.model():
        raise InputError(f"the policy {learning.policy!r} learns nothing, so it cannot be trained")
    if mode == "ensemble" and not isinstance(policy, Learner):
        raise InputError(f"only tiles and neural form an ensemble, not {learning.policy!r}")
    first = scenarios[0]
    for other in scenarios:
        if other.chip.machine.kind != first.chip.machine.kind:
            raise InputError(f"{first.name} and {other.name} have different kinds of machine")
        if other.settings.learning != first.settings.learning:
            raise InputError(f"{first.name} and {other.name} differ in [learning]; give --config")


def _try(scenario: Scenario, policy: Policy, seed: int) -> dict[str, object]:
    copy = type(policy)(scenario.chip.machine, policy.settings)
    copy.restore(policy.model())
    results = {
        "trained": training.episode(scenario, copy, seed, learn=False),
        "kernel": runner.run(scenario, "kernel", seed),
        "oracle": runner.run(scenario, "oracle", seed),
    }
    return {"scenario": scenario.name} | {k: r.weighted_speedup for k, r in results.items()}


def _show(episodes: int, tried: Sequence[dict[str, object]], path: Path, policy: Policy) -> None:
    print(f"Weighted speedup on a fresh run, after {episodes} episode{'s' * (episodes > 1)}\n")
    rows = [[f"{v:.3f}" if isinstance(v, float) else v for v in row.values()] for row in tried]
    print(table([*tried[0]], rows, right=(1, 2, 3)))
    print(f"\nSaved as {printable(str(path))}")
    if members := policy.settings.learning.options.get("members"):
        print(f"To use it, set members = {members} in [learning.options].")
