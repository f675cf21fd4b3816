"""Shrivastava's experiment: `quartile` runs the router again and again, and keeps its tables."""

import numpy as np

from hmpd_sim.experiments.findings import MORE, Report, Table, difference, percent
from hmpd_sim.experiments.jobs import model_in
from hmpd_sim.experiments.study import Study, curve_table, fresh
from hmpd_sim.experiments.workloads import Workload

FEW = 25  # percent of the entries
DUMP_ROWS = 64


def router(study: Study) -> Report:
    """There is one workload, so here the seeds are the sample."""
    workloads = [Workload((), study.size.steps)]
    plans = {
        "quartile": study.trained("quartile"),
        "counters": study.trained("quartile", reward="counters"),
        "interaction": study.trained("quartile", interaction=True),
    }
    curves = {name: study.curves(plan, workloads) for name, plan in plans.items()}
    quarter = max(1, study.size.episodes // 4)
    times = {name: curve[0, :, -quarter:].mean(axis=1) for name, curve in curves.items()}
    for name in ("kernel", study.challenger, "oracle"):
        times[name] = study.measure(fresh(name), workloads)[0]

    runs = curves["quartile"][0]
    short = runs < np.median(runs, axis=1, keepdims=True)
    more_short = short[:, -quarter:].mean(axis=1) - short[:, :quarter].mean(axis=1)
    touched = study.curves(plans["quartile"], workloads, "touched")[0]
    still_new = 1 - touched[:, max(0, study.size.episodes - quarter - 1)] / touched[:, -1]
    trainings = [study.training("quartile", workloads, seed) for seed in study.seeds]
    used = np.array([model_in(done)["tables"] != 0 for done in study.executor.outcomes(trainings)])
    beside_used = (used[..., 1:] & used[..., :-1]).sum(axis=(1, 2)) / used.sum(axis=(1, 2))

    blocks = 100 * used[0].reshape(len(used[0]), DUMP_ROWS, -1).mean(axis=2)
    return Report(
        [
            Table(
                "time",
                "Seconds to finish; for quartile and its two proposals, in the last quarter",
                "seed",
                [*map(str, study.seeds)],
                times,
                digits=1,
            ),
            curve_table("training", "Seconds to finish, run by run", curves)._replace(digits=1),
            Table(
                "dump",
                "Percent of entries touched along each table, for the first seed",
                "first entry",
                [*map(str, range(0, used.shape[-1], used.shape[-1] // DUMP_ROWS))],
                {f"table {number}": row for number, row in enumerate(blocks, 1)},
                "lines",
                digits=0,
            ),
        ],
        [
            difference("short runs, in the last quarter less the first", more_short).against(
                "more", MORE
            ),
            percent("touched entries that are new in the last quarter", still_new).against(
                "still exploring", MORE
            ),
            percent("table entries touched", touched[:, -1]).against("few", (0, FEW)),
            difference(
                "touched entries beside another, beyond chance", beside_used - touched[:, -1]
            ).against("in clusters", MORE),
            *(
                difference(f"{name}: time over the kernel's", times[name] / times["kernel"] - 1)
                for name in (*plans, study.challenger, "oracle")
            ),
        ],
    )
