"""Runs `cmac` on a small scenario, and keeps what happened in each interval."""

from dataclasses import dataclass, field

from hmpd.policy import make_policy
from hmpd_sim import run, settings_for


def fresh(scenario, model=None):
    policy = make_policy(scenario.chip.machine, settings_for(scenario, "cmac"))
    if model:
        policy.restore(model)
    return policy


@dataclass
class Watched:
    policy: object
    result: object = None
    decisions: list = field(default_factory=list)

    def on_big(self, program, start=0, stop=None):
        """The share of this program's thread-intervals that it spent on the fastest class."""
        big = self.policy.machine.classes[0].cpus
        threads = [t for d in self.decisions[start:stop] for t in d.sample.threads]
        places = [t.cpu in big for t in threads if t.program == program and t.run_ns]
        return sum(places) / len(places)

    def masked(self, program=None):
        """The intervals after which a thread, or one of this program, had a mask."""
        return [
            number
            for number, d in enumerate(self.decisions)
            if any(t.tid in d.masks and program in (None, t.program) for t in d.sample.threads)
        ]

    def insight(self, program):
        threads = self.decisions[-1].sample.threads
        return self.policy.explain(next(t.tid for t in threads if t.program == program))

    @property
    def notices(self):
        return [notice.text for decision in self.decisions for notice in decision.notices]


def watch(scenario, seed=0, model=None):
    watched = Watched(fresh(scenario, model))
    note = watched.decisions.append
    watched.result = run(scenario, watched.policy, seed, watch=lambda decision, _: note(decision))
    return watched
