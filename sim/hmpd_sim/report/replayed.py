"""The page of charts for a replayed stream."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from hmpd.files.replay import Replay
from hmpd.model import Decision
from hmpd_sim.report import Trace, check_report_path, write_report


def reported(
    decisions: Iterable[Decision], replay: Replay, path: Path, name: str
) -> Iterator[Decision]:
    """Pass the decisions on, and write the page after the last."""
    check_report_path(path)
    trace, count = None, 0
    for decision in decisions:
        policy, count = replay.loop.policy, count + 1
        trace = trace or Trace("as in the stream", policy.machine)
        trace.machine = policy.machine
        trace.add(decision, policy=policy)
        yield decision
    policy = replay.loop.policy
    trace = trace or Trace("", policy.machine)
    trace.finish(policy)
    source = "Placements and speeds come from the stream; masks and beliefs from this replay."
    facts = {"Policy": policy.settings.learning.policy, "Intervals": f"{count:,}"}
    write_report(path, f"hmpd replay: {Path(name).name}", [trace], source=source, facts=facts)
