"""Gives the kernel a turn now and then, and measures the policy against it.

Letting go would not be enough: threads stay where the policy left them, and the kernel would get
the credit. So a turn begins by dealing the busy threads' places out at random, which is how the
kernel, blind to speedups, fills them. A trial takes eight intervals:

    policy policy | deal | kernel kernel | put back | policy policy
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from random import Random
from typing import NamedTuple

from hmpd.config import Settings
from hmpd.core.audit_score import INSTRUCTIONS, Scorer, Trial, gain_over, speed_of
from hmpd.model import Machine, Masks, Mode, Notice, ThreadSample
from hmpd.ports import Snapshot
from hmpd.stats import Estimate

WINDOW = 2  # intervals
DEAL, PUT_BACK, END = WINDOW, 2 * WINDOW + 1, 3 * WINDOW + 2  # intervals into a trial
TURN = WINDOW + 2  # intervals in which the policy has no say
SATURATED = 0.8  # of the time running or queued

MIN_TRIALS = 10
MAX_TRIALS = 512  # older ones are forgotten: over a day's worth at the default settings
MAX_PLACED = 4096

RECENT_TRIALS = 24  # what standing down is judged on
SURE = 0.998  # strict, since the question is asked after every trial
LEAST_HARM = 0.005
FIRST_REST_S, LONGEST_REST_S = 3600.0, 86400.0


class Turn(NamedTuple):
    mode: Mode  # ACTIVE, AUDIT or STOOD_DOWN
    masks: Masks  # what stands in for the policy's masks when the mode is not ACTIVE
    notices: Sequence[Notice] = ()


_POLICY = Turn(Mode.ACTIVE, {})


class Finding(NamedTuple):
    gain: Estimate | None  # 0.04 is 4% more work than under the kernel alone
    counted: str
    trials: int

    @property
    def sentence(self) -> str:
        if self.gain is None:
            so_far = f" ({self.trials} of {MIN_TRIALS} trials, counting {self.counted})"
            return "not enough evidence yet" + (so_far if self.trials else "")
        mean, low, high = self.gain
        verdict = "a gain" if low > 0 else "a loss" if high < 0 else "no clear difference"
        caveat = ", which are not always useful work" if INSTRUCTIONS in self.counted else ""
        return (
            f"{verdict}: {mean:+.1%} against the kernel (95% interval {low:+.1%} to {high:+.1%},"
            f" {self.trials} trials), counting {self.counted}{caveat}"
        )


class Audit:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self._machine, self._settings = machine, settings
        self._on = settings.audit.share > 0 and not settings.daemon.dry_run
        self._random = Random(f"audit {settings.learning.seed}")
        self._scorer = Scorer(machine)
        self._trials: deque[Trial] = deque(maxlen=MAX_TRIALS)
        self._finding = Finding(None, "nothing", 0)
        self._placed: set[int] = set()  # threads that the policy has moved
        self._first_trial_s: float | None = None
        self._wait = self._draw_wait() if self._on else 0  # intervals until the next trial
        self._seen: list[Snapshot] = []  # the intervals of the trial under way
        self._retry_s: float | None = None  # set while stood down
        self._rest_s = FIRST_REST_S

    def finding(self) -> Finding:
        return self._finding

    def turn(self, snapshot: Snapshot) -> Turn:
        """Who places threads in the interval after this one."""
        if not self._on:
            return _POLICY
        sample = snapshot.sample
        if self._first_trial_s is None:
            self._first_trial_s = sample.time_s + self._settings.audit.after
        if self._retry_s is not None:
            return Turn(Mode.STOOD_DOWN, {}) if sample.time_s < self._retry_s else self._retry()
        if snapshot.held and not DEAL <= len(self._seen) <= PUT_BACK:
            self._note_placed(snapshot)
        if sample.time_s < self._first_trial_s:
            return _POLICY
        if sample.paused or sample.gap:
            self._end_trial()
        elif self._wait > 0:
            self._wait -= 1
        else:
            return self._go_on(snapshot)
        return _POLICY

    def _note_placed(self, snapshot: Snapshot) -> None:
        if len(self._placed) > MAX_PLACED:
            self._placed &= snapshot.weights.keys()
        self._placed |= snapshot.held.keys() & snapshot.weights.keys()

    def _go_on(self, snapshot: Snapshot) -> Turn:
        seen = self._seen
        seen.append(snapshot)
        if len(seen) == DEAL:
            if not any(t.tid in self._placed and speed_of(t) for t in snapshot.movable):
                self._end_trial()  # the policy has done nothing that could be measured
                return _POLICY
            return Turn(Mode.AUDIT, self._deal(snapshot))
        if DEAL < len(seen) < PUT_BACK:
            return Turn(Mode.AUDIT, {})
        if len(seen) == PUT_BACK:
            return Turn(Mode.AUDIT, self._put_back(seen[DEAL - 1], snapshot))
        if len(seen) == END:
            trial = self._scorer.score(seen[:DEAL], seen[DEAL + 1 : PUT_BACK], seen[-WINDOW:])
            self._end_trial()
            if trial:
                return self._judge(trial, snapshot)
        return _POLICY

    def _end_trial(self) -> None:
        self._seen, self._wait = [], self._draw_wait()

    def _draw_wait(self) -> int:
        mean = min(TURN / self._settings.audit.share, 1e9) - END
        return round(mean * self._random.uniform(0.5, 1.5))

    def _deal(self, snapshot: Snapshot) -> Masks:
        """Exchange places at random. Each class keeps as many threads as the kernel gave it."""
        ranks = self._ranks(snapshot)
        by_process = defaultdict(list)
        for thread in snapshot.movable:
            if thread.tid in ranks:
                by_process[thread.pid].append(thread.tid)
        # Threads of one process that share a class may meet at a barrier: they stay together.
        tids = [
            tid
            for group in by_process.values()
            if len(group) == 1 or len({ranks[tid] for tid in group}) > 1
            for tid in group
        ]
        places = self._random.sample([ranks[tid] for tid in tids], len(tids))
        # Those that stay are held too. Else the kernel could stir only the well placed ones.
        return self._masks(dict(zip(tids, places, strict=True)))

    def _put_back(self, then: Snapshot, now: Snapshot) -> Masks:
        """Undo the deal, unless threads have come or gone and the old places may not be free."""
        homes, ranks = self._ranks(then), self._ranks(now)
        if homes.keys() != ranks.keys():
            return {}
        return self._masks({tid: rank for tid, rank in homes.items() if rank != ranks[tid]})

    def _masks(self, ranks: Mapping[int, int]) -> Masks:
        return {tid: self._machine.classes[rank].cpus for tid, rank in ranks.items()}

    def _ranks(self, snapshot: Snapshot) -> dict[int, int]:
        """The class of each thread that may take part in a deal."""
        least_ns, rank_of = SATURATED * snapshot.sample.elapsed_s * 1e9, self._machine.rank_of
        return {
            t.tid: rank_of[t.cpu]
            for t in snapshot.movable
            if t.run_ns + t.wait_ns >= least_ns and t.cpu in rank_of and self._free(t)
        }

    def _free(self, thread: ThreadSample) -> bool:
        cpuset = thread.cpuset
        anywhere = cpuset is None or all(cpuset & core.cpus for core in self._machine.classes)
        return anywhere and not thread.launcher and not thread.over_quota

    def _judge(self, trial: Trial, snapshot: Snapshot) -> Turn:
        self._trials.append(trial)
        trials = list(self._trials)
        counted = " and ".join(sorted(frozenset().union(*(t.counted for t in trials))))
        if len(trials) < MIN_TRIALS:
            self._finding = Finding(None, counted, len(trials))
            return _POLICY
        self._finding = Finding(gain_over(trials), counted, len(trials))
        recent = gain_over(trials[-RECENT_TRIALS:], SURE)
        # The other objectives give up throughput on purpose.
        if recent.high < -LEAST_HARM and self._settings.learning.objective == "throughput":
            return self._stand_down(recent.mean, snapshot)
        return _POLICY

    def _stand_down(self, gain: float, snapshot: Snapshot) -> Turn:
        text = (
            f"the audit measured {-gain:.1%} less work than under the kernel alone, counting"
            f" {self._finding.counted}; standing down for {self._rest_s / 3600:g} h"
        )
        self._retry_s = snapshot.sample.time_s + self._rest_s
        self._rest_s = min(2 * self._rest_s, LONGEST_REST_S)
        # One last deal, or the bad placement would outlive the policy that made it.
        return Turn(Mode.STOOD_DOWN, self._deal(snapshot), [Notice(text, warning=True)])

    def _retry(self) -> Turn:
        self._retry_s, self._finding = None, Finding(None, "nothing", 0)
        self._trials.clear()
        self._placed.clear()
        return Turn(Mode.ACTIVE, {}, [Notice("placing threads again, and auditing afresh")])
