"""Yan's experiments with `tiles`, whose aim is to finish every program soonest."""

from collections.abc import Sequence

import numpy as np

from hmpd_sim.experiments.findings import (
    MAJORITY,
    MORE,
    SOME,
    Numbers,
    Report,
    Table,
    difference,
    gain,
    gap_closed,
    share,
)
from hmpd_sim.experiments.study import Study, curve_table, fresh, score_table
from hmpd_sim.experiments.workloads import TILES_MIXES, TILES_PAIRS, Workload

APART = 0.02  # of the time to finish


def pairs(study: Study) -> Report:
    workloads = study.workloads(TILES_PAIRS, to_completion=True)
    times, table = _completion_times(study, "time", workloads)
    tiles, challenger, best = times["tiles"], times[study.challenger], times["best"]
    closed = gap_closed("gap from mean to best static closed by tiles", tiles, times["mean"], best)
    return Report(
        [table, curve_table("training", table.title, {"tiles": _curves(study, workloads, best)})],
        [
            closed.against("near the best", MAJORITY),
            gain("tiles' time over the best static mapping's", tiles, best),
            gain(f"{study.challenger}'s time over the best static mapping's", challenger, best),
        ],
    )


def four(study: Study) -> Report:
    """Each mix is set beside its first two programs on two cores."""
    mixes = study.workloads(TILES_MIXES, to_completion=True)
    halves = study.workloads((tuple(sorted(mix[:2])) for mix in TILES_MIXES), to_completion=True)
    (on_four, table), (on_two, _) = (
        _completion_times(study, "time", mixes),
        _completion_times(study, "", halves),
    )
    curves = {
        "two cores": _curves(study, halves, on_two["best"]),
        "four cores": _curves(study, mixes, on_four["best"]),
    }
    late = max(2, study.size.episodes // 4)
    wobble = {name: curve[:, :, -late:].std(axis=2) for name, curve in curves.items()}
    unsteady = (wobble["four cores"] - wobble["two cores"]).ravel()
    ratios = on_four["tiles"] / on_four["best"]
    apart = np.ptp(ratios, axis=1) > APART
    return Report(
        [table, curve_table("training", table.title, curves)],
        [
            gain("tiles' time over the best static mapping's", on_four["tiles"], on_four["best"]),
            share(f"mixes whose time the seed moves by over {APART:.0%}", apart).against(
                "some", SOME
            ),
            difference("spread of late episodes' times, on 4 cores less on 2", unsteady).against(
                "unsteady on 4", MORE
            ),
        ],
    )


def _completion_times(
    study: Study, name: str, workloads: Sequence[Workload]
) -> tuple[dict[str, Numbers], Table]:
    times = study.static(workloads)
    times["tiles"] = study.measure(study.trained("tiles"), workloads)
    times[study.challenger] = study.measure(fresh(study.challenger), workloads)
    ratios = {heading: column / times["best"] for heading, column in times.items()}
    title = "Time to finish, over the best static mapping's"
    return times, score_table(name, title, workloads, ratios)


def _curves(study: Study, workloads: Sequence[Workload], best: Numbers) -> Numbers:
    return study.curves(study.trained("tiles"), workloads) / best[:, :, None]
