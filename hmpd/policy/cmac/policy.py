"""One interval of `cmac`: learn from what happened, bid, exchange seats, and mostly let go."""

from collections.abc import Sequence
from math import inf

from hmpd import schema
from hmpd.config import Settings
from hmpd.model import CpuSet, Insight, Machine, Masks, Notice
from hmpd.policy.cmac.assignment import assign
from hmpd.policy.cmac.directory import Directory
from hmpd.policy.cmac.explanation import Why, confidence, speedups
from hmpd.policy.cmac.harm import HarmWatch
from hmpd.policy.cmac.holding import Backoff, Holding
from hmpd.policy.cmac.learner import Learner
from hmpd.policy.cmac.load import BUSY, Load
from hmpd.policy.cmac.objective import OBJECTIVES, Bid, make_bid
from hmpd.policy.cmac.options import Options
from hmpd.policy.cmac.tables import Belief
from hmpd.policy.cmac.track import Roster, Track
from hmpd.policy.cmac.trust import Trust
from hmpd.ports import Arrays, Policy, Snapshot

INSIST = 1e9  # an offer that no gain outweighs


class Cmac(Policy):
    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._options = schema.read(Options, settings.learning.options, "learning.options")
        self._objective = OBJECTIVES[settings.learning.objective](machine, settings)
        self._roster, self._load = Roster(machine), Load(machine)
        self._learner = Learner(machine, self._load, self._options)
        self._directory = Directory()
        self._harm, self._trust = HarmWatch(self._learner.miss_shift), Trust()
        self._holding, self._backoff = Holding(self._load), Backoff()
        self._notices: Sequence[Notice] = ()
        self._why: dict[int, tuple[Why, int]] = {}  # by tid, with the class it is meant for

    def decide(self, snapshot: Snapshot) -> Masks:
        self._why = {}
        if len(self.machine.classes) < 2 or snapshot.sample.elapsed_s <= 0:
            return {}
        self._learn(snapshot)
        tracks = self._candidates(snapshot)
        if not (tracks and snapshot.acting):
            return {}
        self._trust.update(tracks)
        bids = [
            make_bid(t, self._beliefs(t), self._load, snapshot.sample.elapsed_s) for t in tracks
        ]
        worth = self._objective.worth(bids)
        offers = [
            self._offer(bid, row, snapshot.weights[bid.track.thread.tid])
            for bid, row in zip(bids, worth, strict=True)
        ]
        return self._masks(tracks, worth, self._exchange(tracks, offers))

    def observe(self, granted: Masks) -> Sequence[Notice]:
        """A veto needs no handling: a thread learns from the class that it is next seen on."""
        notices, self._notices = self._notices, ()
        return notices

    def _learn(self, snapshot: Snapshot) -> None:
        self._load.update(snapshot.sample)
        self._roster.update(snapshot)
        self._learner.tables.clock += 1
        tracks = self._roster.tracks.values()
        for track in tracks:
            if snapshot.sample.gap:
                self._learner.forget(track)
            elif track.wanted > BUSY:
                self._learner.watch(track)
                if track.lessons and track.rank != track.rank_before:
                    self._directory.note(track.thread)
        self._notices = self._harm.review(tracks, snapshot.sample)

    def _candidates(self, snapshot: Snapshot) -> list[Track]:
        """The threads that it could help to move."""
        tracks = []
        for thread in snapshot.movable:
            if track := self._roster.tracks.get(thread.tid):
                why = self._objection(track)
                self._why[thread.tid] = why or Why.WATCHED, track.rank
                if not why and not track.stalled and not snapshot.sample.gap:
                    tracks.append(track)
        return tracks

    def _objection(self, track: Track) -> Why | None:
        if track.wanted <= BUSY:
            return Why.QUIET
        if track.thread.launcher:
            return Why.LAUNCHER
        if track.thread.over_quota:
            return Why.QUOTA
        if ban := self._harm.ban_on(track.thread.pid):
            return None if ban.put_back and track.rank != track.home else Why.BANNED
        if track.busy_for < self._options.patience and not self._learner.knows(track):
            return Why.NEW
        return None

    def _beliefs(self, track: Track) -> Sequence[Belief]:
        if track.claims and track.thread.uid in self._trust.over_bound:
            return [Belief(0.0, 0.0)] * len(self.machine.classes)
        return self._learner.beliefs(track)

    def _offer(self, bid: Bid, worth: Sequence[float], priority: float) -> list[float]:
        if self._harm.ban_on(bid.track.thread.pid):
            return [INSIST * (rank == bid.track.home) for rank in range(len(worth))]
        cost = self._learner.move_cost.stall + self._learner.move_cost.partial
        return self._objective.offer(bid, worth, priority, self._options.exploration, cost)

    def _exchange(self, tracks: Sequence[Track], offers: list[list[float]]) -> list[int]:
        """Each thread's next class. An idle core takes part as an occupant that wants nothing."""
        ranks, count = [track.rank for track in tracks], len(self.machine.classes)
        any_way = self._objective.opposes_kernel
        if any_way or self._backoff.ready():
            for rank, idle in enumerate(self._load.idle_cores):
                ranks += [rank] * idle
                offers += [[0 if any_way or to >= rank else -inf for to in range(count)]] * idle
        placed = assign(ranks, offers)
        self._backoff.update(placed[len(tracks) :] != ranks[len(tracks) :])
        return placed[: len(tracks)]

    def _masks(
        self, tracks: Sequence[Track], worth: Sequence[Sequence[float]], placed: Sequence[int]
    ) -> Masks:
        """A mask for each move, which lasts one interval, and for each thread worth holding."""
        pairs = list(zip(tracks, placed, strict=True))
        self._holding.update(any(to == t.rank_before != t.rank and not t.masked for t, to in pairs))
        masks: dict[int, CpuSet] = {}
        for (track, rank), row in zip(pairs, worth, strict=True):
            if rank != track.rank:
                why = self._why_moved(track, rank)
            elif self._worth_holding(track, row):
                why = Why.HELD
            else:
                self._why[track.thread.tid] = Why.STAYS if track.measured else Why.BLIND, rank
                continue
            self._why[track.thread.tid] = why, rank
            masks[track.thread.tid] = self.machine.classes[rank].cpus
        return masks

    def _worth_holding(self, track: Track, worth: Sequence[float]) -> bool:
        """The kernel only ever harms a thread by moving it to where it is worth less."""
        if self._objective.opposes_kernel:
            rival = worth[0]
        elif self._holding.needed:
            rival = min(worth)
        else:
            return False
        return worth[track.rank] > rival and self._holding.harmless(track)

    def _why_moved(self, track: Track, rank: int) -> Why:
        if self._harm.ban_on(track.thread.pid):
            return Why.PUT_BACK
        if self._load.idle_cores[rank]:
            return Why.TO_IDLE
        if track.measured and confidence([self._learner.beliefs(track)[rank]]) < 0.5:
            return Why.EXPLORES
        return Why.PROMOTED if rank < track.rank else Why.DEMOTED

    def explain(self, tid: int) -> Insight | None:
        classes, track = self.machine.classes, self._roster.tracks.get(tid)
        if track is None:
            return Insight((Why.QUIET if len(classes) > 1 else Why.ONE_CLASS).value)
        why, rank = self._why.get(tid, (Why.WATCHED, track.rank))
        ban = self._harm.ban_on(track.thread.pid)
        here, there = classes[track.rank].name, classes[rank].name
        sentence = why.value.format(here=here, there=there, harm=ban and ban.why)
        if not track.measured:
            return Insight(sentence)
        beliefs = self._learner.beliefs(track)
        return Insight(sentence, speedups(self.machine, beliefs), confidence(beliefs))

    def lessons(self) -> list[dict[str, object]]:
        """What it has learned of each program, averaged over its phases; the latest first."""
        return [
            {"uid": uid, "program": program, "thread": thread}
            | {"speedups": speedups(self.machine, beliefs), "confidence": confidence(beliefs)}
            for uid, program, thread in reversed(self._directory.names)
            if (beliefs := self._learner.recall(uid, program, thread))
        ]

    def model(self) -> Arrays:
        return self._learner.tables.save() | self._directory.save() | self._load.save()

    def restore(self, model: Arrays) -> None:
        directory = Directory.restored(model)
        self._load.restore(model)
        self._learner.tables.restore(model)
        self._directory = directory

    def table_use(self) -> dict[str, float]:
        return self._learner.tables.use()
