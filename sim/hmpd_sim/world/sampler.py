"""Samples the simulator as the daemon samples Linux: seldom once settled, at once on an arrival,
with counters only where the policy asks, and at a cost."""

from collections import Counter
from random import Random

from hmpd.model import Attention, Sample, ThreadSample
from hmpd_sim.scenario import Sampling
from hmpd_sim.world.simulator import Simulator


class Sampler:
    def __init__(self, simulator: Simulator, model: Sampling) -> None:
        self._simulator, self._model = simulator, model
        self._chance = Random("sampling")
        self._awake = self._awake_now()

    def sample(self, attention: Attention) -> Sample:
        """Run the simulator until the next sample is due, and add up its steps."""
        simulator, interval_s = self._simulator, self._model.interval_s
        longest_s = max(interval_s, simulator.scenario.settings.daemon.idle_interval)
        due_s = min(interval_s * attention.pace, longest_s)
        simulator.interrupt(self._chance.choice(sorted(simulator.machine.cpus)), self._model.cost_s)
        steps = []
        while True:
            # What changed at the last step's end shows in this step, and so ends the interval.
            earlier, self._awake = self._awake, self._awake_now()
            steps.append(simulator.sample())
            elapsed_s = sum(step.elapsed_s for step in steps)
            if simulator.done or self._awake != earlier or elapsed_s > due_s * (1 - 1e-9):
                break
        if self._awake != earlier:
            steps = steps[-1:]  # the daemon's second, short sample is the one that shows it
        return _sum(steps, attention.counted)

    def _awake_now(self) -> set[int]:
        """A build's jobs come too often to be worth a sample each."""
        return {thread.tid for thread in self._simulator.awake if not thread.process.job_s}


def _sum(steps: list[Sample], counted: frozenset[int] | None) -> Sample:
    parts: dict[int, list[ThreadSample]] = {thread.tid: [] for thread in steps[-1].threads}
    busy_ns: Counter[int] = Counter()
    for step in steps:
        busy_ns.update(step.busy_ns)
        for thread in step.threads:
            parts.get(thread.tid, []).append(thread)
    return steps[-1]._replace(
        elapsed_s=sum(step.elapsed_s for step in steps),
        threads=[_total(each, counted is None or tid in counted) for tid, each in parts.items()],
        busy_ns=busy_ns,
        ended=frozenset().union(*(step.ended for step in steps)),
    )


def _total(parts: list[ThreadSample], counted: bool) -> ThreadSample:
    counters: dict[str, dict[str, float]] = {}
    for part in parts if counted else ():
        for name, counts in part.counters.items():
            totals = counters.setdefault(name, {})
            totals |= {event: totals.get(event, 0) + count for event, count in counts.items()}
    last = parts[-1]
    return last._replace(
        run_ns=sum(part.run_ns for part in parts),
        wait_ns=sum(part.wait_ns for part in parts),
        counters=counters,
        progress=None if last.progress is None else sum(part.progress or 0 for part in parts),
    )
