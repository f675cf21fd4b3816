"""Joins the halves: sample -> learn -> estimates -> place -> masks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hmpd import schema
from hmpd.config import Settings
from hmpd.core.names import program_name
from hmpd.model import Attention, Insight, Machine, Masks, Notice
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.learn.learner import Learner
from hmpd.policy.cmac.learn.saved import complete_model
from hmpd.policy.cmac.learn.tables import NAMES
from hmpd.policy.cmac.place.placer import Placer
from hmpd.policy.cmac.place.reasons import TOO_MANY_WORKERS, Why
from hmpd.policy.cmac.threads import Floats, Threads
from hmpd.ports import Arrays, Policy, Snapshot
from hmpd.text import printable


class Cmac(Policy):
    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self.restore({})

    def decide(self, snapshot: Snapshot) -> Masks:
        threads, classes = self._threads, self.machine.classes
        if len(classes) < 2 or snapshot.sample.elapsed_s <= 0:
            return {}
        with np.errstate(all="ignore"):  # NaN stands for what was not measured
            threads.update(snapshot.sample, self._learner.programs)
            self._estimates = self._learner.update(threads, snapshot.sample)
            self._placement = placement = self._placer.place(threads, self._estimates, snapshot)
        return {threads.tids[row]: classes[placement.ranks[row]].cpus for row in placement.masked}

    def observe(self, granted: Masks) -> Sequence[Notice]:
        """A veto needs no handling: a thread learns from the class that it is next seen on."""
        news = [self._threads.samples[row] for row in self._placement.news] if self._seen else []
        texts = (f"{program_name(t)} (thread {t.tid}): {self.explain(t.tid).why}" for t in news)
        return [Notice(printable(text), t.tid) for text, t in zip(texts, news, strict=True)]

    def attention(self) -> Attention:
        return self._placement.attention if self._seen else Attention(np.inf, frozenset())

    @property
    def _seen(self) -> bool:
        return bool(self._threads.tids)

    def explain(self, tid: int) -> Insight:
        if tid not in self._threads.tids:
            return Insight((Why.QUIET if len(self.machine.classes) > 1 else Why.ONE_CLASS).value)
        row, names = self._threads.tids.index(tid), list(self.machine.named)
        estimates, placement = self._estimates, self._placement
        why = next(why for why, holds in placement.reasons.items() if holds[row]).value
        why = why.format(here=names[self._threads.rank[row]], there=names[placement.ranks[row]])
        workers = placement.too_many[row]
        advice = TOO_MANY_WORKERS.format(workers=workers) if workers else None
        belief = self._belief(estimates.speed[row], estimates.stddev[row])
        return Insight(why, advice=advice, **belief if estimates.measured[row] else {})

    def lessons(self) -> list[dict[str, object]]:
        """What it has learned of each program, in the phase last measured; the latest first."""
        return [
            {"uid": uid, "program": program, "thread": thread} | self._belief(*estimate)
            for (uid, program, thread), estimate in reversed(self._learner.programs.items())
            if estimate is not None
        ]

    def _belief(self, speed: Floats, stddev: Floats) -> dict[str, Any]:
        """Speedups against the slowest class, and the share of a newcomer's error that is gone."""
        speedups = dict(zip(self.machine.named, (speed / speed[-1]).tolist(), strict=True))
        confidence = float(1 - stddev.max() / np.linalg.norm(tuning.TABLE_SPREAD))
        return {"speedups": speedups, "confidence": max(0.0, confidence)}

    def model(self) -> Arrays:
        self._learner.programs.save(self._saved)
        return {name: array.copy() for name, array in self._saved.items()}

    def restore(self, model: Arrays) -> None:
        machine, settings = self.machine, self.settings
        options = schema.read(tuning.Options, settings.learning.options, "learning.options")
        saved = complete_model(model, len(machine.classes))
        self._learner, self._saved = Learner(machine, options, saved), saved
        self._placer = Placer(machine, settings, options)
        self._threads = Threads(machine, second=min(1, settings.daemon.interval))

    def table_use(self) -> dict[str, float]:
        return dict(zip(NAMES, (self._saved["precisions"] > 0).mean(axis=1).tolist(), strict=True))
