"""The page for `hmpd compare`."""

from pathlib import Path

from hmpd.measure.compare.comparison import Comparison
from hmpd.measure.compare.outcome import LABELS, Data, conclusion
from hmpd.measure.compare.verdict import HMPD
from hmpd.model import Decision
from hmpd.ports import Policy
from hmpd_sim.report import Trace, write_report


def write_comparison(path: Path, comparison: Comparison, outcome: Data) -> None:
    traces = [_trace(comparison, arm) for arm in sorted(comparison.arms, key=HMPD.__ne__)]
    judged = outcome["measures"][outcome["judged_by"]]
    facts = {"Verdict": "none" if outcome["no_verdict"] else outcome["verdict"]}
    for arm, level in judged["levels"].items():
        facts[f"{judged['title'].capitalize()}, {LABELS[arm]}"] = f"{level['mean']:.4g}"
    source = (
        f"Measured on this machine in {outcome['rounds']} rounds, from a {outcome['model']} model. "
        f"{conclusion(outcome)} The charts show one more round, which was not timed."
    )
    title = f"hmpd compare: {outcome['commands'][0]}"
    write_report(path, title, traces, source=source, facts=facts)


def _trace(comparison: Comparison, arm: str) -> Trace:
    trace = Trace(LABELS[arm], comparison.machine)

    def watch(decision: Decision, policy: Policy) -> None:
        trace.add(decision, policy=policy)

    trace.finish(comparison.observe(arm, watch))
    return trace
