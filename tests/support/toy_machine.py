"""A machine of a few lines, on which a test can tell exactly what a policy should do."""

from hmpd.config import AuditSettings, LearningSettings, Settings
from hmpd.core.loop import Loop
from hmpd.model import CoreClass, Machine, Sample, ThreadSample, class_names
from hmpd.policy import make_policy

SECOND = 10**9


def machine_of(*sizes):
    """Classes of these sizes, fastest first, with the CPUs numbered in that order."""
    starts = [sum(sizes[:rank]) for rank in range(len(sizes))]
    return Machine(
        tuple(
            CoreClass(name, frozenset(range(start, start + size)), 1024 // (rank + 1))
            for rank, (name, start, size) in enumerate(
                zip(class_names(len(sizes)), starts, sizes, strict=True)
            )
        )
    )


def policy_on(machine, name, seed=0, **options):
    learning = LearningSettings(policy=name, seed=seed, options=options)
    return make_policy(machine, Settings(learning=learning, audit=AuditSettings(share=0)))


def thread(tid, cpu, run=1.0, wait=0.0, **fields):
    return ThreadSample(
        tid, tid, f"p{tid}", "t", cpu, int(run * SECOND), int(wait * SECOND), **fields
    )


class Toy:
    """Busy threads 1, 2, ... whose speed is 1 on the big class, and `slow[tid]` elsewhere."""

    def __init__(self, policy, slow):
        self.loop, self.machine = Loop(policy), policy.machine
        self.slow = dict(enumerate(slow, 1))
        self.cpus = {tid: (tid - 1) % len(self.machine.cpus) for tid in self.slow}
        self.time = 0

    def on_big(self):
        return [tid for tid in self.slow if self.machine.rank_of[self.cpus[tid]] == 0]

    def step(self, **fields):
        self.time += 1
        big, threads = self.on_big(), []
        for tid, slow in self.slow.items():
            core = self.machine.classes[self.machine.rank_of[self.cpus[tid]]]
            counts = {"cycles": SECOND, "instructions": SECOND * (1 if tid in big else slow)}
            threads.append(thread(tid, self.cpus[tid], counters={core.name: counts}))
        decision = self.loop.step(Sample(self.time, 1.0, threads, **fields))
        assert self.loop.fault is None
        self.cpus |= {t: min(m) for t, m in decision.masks.items() if self.cpus[t] not in m}
        return decision

    def run(self, steps):
        """Who is on the big class after each step."""
        return [self.step() and self.on_big() for _ in range(steps)]
