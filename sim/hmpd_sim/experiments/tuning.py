"""Sets each parameter that Yan's thesis leaves open against a lower and a higher value."""

from collections.abc import Mapping, Sequence

import numpy as np

from hmpd_sim.experiments.findings import Report, Table, gain
from hmpd_sim.experiments.study import Study
from hmpd_sim.experiments.workloads import FEW_PAIRS, MIXES, SWITCH_CYCLES, TILES_MIXES, Workload

SEED_OFFSET = 100  # so that nothing is tuned on the seeds that the other experiments report


def neural(study: Study) -> Report:
    neighbours = {"alpha": (0.003, 0.03), "gamma": (0.0, 0.5), "epsilon": (0.05, 0.8)}
    neighbours["spread"] = (4, 96)
    return _sweep(study, "neural", study.workloads(MIXES[::2]), neighbours, "Weighted speedup")


def neural_with_costly_switches(study: Study) -> Report:
    neighbours = {"alpha": (0.003, 0.03), "gamma": (0.5, 0.97), "epsilon": (0.2, 1.0)}
    workloads = study.workloads(MIXES[::2], SWITCH_CYCLES)
    return _sweep(study, "neural", workloads, neighbours, "Weighted speedup")


def tiles(study: Study) -> Report:
    neighbours = {"alpha": (0.001, 0.02), "gamma": (0.9, 1.0), "epsilon": (0.02, 0.5)}
    neighbours["initial"] = (-1600, -100)
    workloads = study.workloads([*FEW_PAIRS[::2], *TILES_MIXES[::2]], to_completion=True)
    return _sweep(study, "tiles", workloads, neighbours, "Time to finish")


def _sweep(
    study: Study,
    policy: str,
    workloads: Sequence[Workload],
    neighbours: Mapping[str, Sequence[float]],
    measure: str,
) -> Report:
    study = Study(study.executor, study.size, study.seeds[0] + SEED_OFFSET, study.challenger)
    chosen = study.measure(study.trained(policy), workloads)
    findings = [
        gain(
            f"{name} = {value:g}",
            study.measure(study.trained(policy, **{name: value}), workloads),
            chosen,
        )
        for name, values in neighbours.items()
        for value in values
    ]
    title = f"{measure}, in percent over the chosen values', from seed {study.seeds[0]}"
    mean, low, high = np.transpose([finding.ours for finding in findings])
    columns = {"low": low, "mean": mean, "high": high}
    rows = [finding.what for finding in findings]
    return Report([Table("neighbours", title, "change", rows, columns, digits=2)], findings)
