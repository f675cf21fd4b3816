"""Yan's comparisons of `neural` with itself: the method, the actions and the weights."""

from hmpd_sim.experiments.findings import LESS, MORE, SOME, Report, Table, gain, share
from hmpd_sim.experiments.jobs import Trial
from hmpd_sim.experiments.study import (
    FAR_SIGHTED,
    Plan,
    Study,
    after,
    curve_table,
    fresh,
    score_table,
)
from hmpd_sim.experiments.workloads import FEW_PAIRS, MIXES, Workload

STUCK = 0.01  # so much less weighted speedup than from other weights is a local optimum


def methods(study: Study) -> Report:
    """The two differ only in the discounted term, which the usual gamma would all but remove."""
    plans = {
        "sarsa": study.trained("neural", gamma=FAR_SIGHTED),
        "q-learning": study.trained("neural", gamma=FAR_SIGHTED, method="q-learning"),
    }
    two, four = _compare(study, "two", FEW_PAIRS, plans), _compare(study, "four", MIXES, plans)
    sarsa, q = (study.measure(plan, study.workloads(FEW_PAIRS)) for plan in plans.values())
    curves = {name: study.curves(plan, study.workloads(MIXES)) for name, plan in plans.items()}
    half = max(1, study.size.episodes // 2)
    early = {name: curve[:, :, :half].mean(axis=2) for name, curve in curves.items()}
    slower = gain(
        "Q-learning over Sarsa on 4 cores, early in training", early["q-learning"], early["sarsa"]
    )
    return Report(
        [two, four, curve_table("training", "Weighted speedup while training, on 4 cores", curves)],
        [
            gain("Q-learning over Sarsa on 2 cores", q, sarsa).against("better", MORE),
            slower.against("slower", LESS),
        ],
    )


def actions(study: Study) -> Report:
    plans = {
        "mapping": study.trained("neural"),
        "stay-switch": study.trained("neural", actions="stay-switch"),
    }
    tables, findings = [], []
    for name, cores, mixes in (("two", 2, FEW_PAIRS), ("four", 4, MIXES)):
        tables.append(_compare(study, name, mixes, plans))
        mapping, switching = (study.measure(p, study.workloads(mixes)) for p in plans.values())
        found = gain(f"mapping over stay/switch actions on {cores} cores", mapping, switching)
        findings.append(found.against("better", MORE))
    return Report(tables, findings)


def weights(study: Study) -> Report:
    """The seeds choose only the initial weights. Workloads and exploration keep the first seed."""
    workloads, first = study.workloads(FEW_PAIRS), study.seeds[0]

    def from_weights(workload: Workload, seed: int) -> Trial:
        training = study.training("neural", [workload], first)._replace(weights_seed=seed)
        return after([training], workload, first)

    scores = study.measure(from_weights, workloads)
    columns = {f"seed {seed}": scores[:, [n]] for n, seed in enumerate(study.seeds)}
    columns[study.challenger] = study.measure(
        lambda workload, _: fresh(study.challenger)(workload, first), workloads
    )
    stuck = scores.min(axis=1) < (1 - STUCK) * scores.max(axis=1)
    return Report(
        [score_table("speedup", "Weighted speedup, by initial weights", workloads, columns)],
        [share(f"pairs that some weights cost {STUCK:.0%} or more", stuck).against("some", SOME)],
    )


def _compare(
    study: Study, name: str, mixes: list[tuple[str, ...]], plans: dict[str, Plan]
) -> Table:
    workloads = study.workloads(mixes)
    plans = plans | {study.challenger: fresh(study.challenger)}
    scores = {heading: study.measure(plan, workloads) for heading, plan in plans.items()}
    return score_table(name, f"Weighted speedup on {name} cores", workloads, scores)
