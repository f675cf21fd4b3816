"""One interval of `cmac`: learn from what happened, bid, exchange seats, and mostly let go."""

from collections import defaultdict
from collections.abc import Sequence

from hmpd import schema
from hmpd.config import Settings
from hmpd.model import CpuSet, Insight, Machine, Masks, Notice
from hmpd.policy.cmac.auction import Auction
from hmpd.policy.cmac.bid import Bid, Bids
from hmpd.policy.cmac.directory import Directory
from hmpd.policy.cmac.explanation import Why, confidence, speedups
from hmpd.policy.cmac.groups import spinners
from hmpd.policy.cmac.holding import Holding
from hmpd.policy.cmac.learner import Learner
from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.objective import OBJECTIVES
from hmpd.policy.cmac.options import Options
from hmpd.policy.cmac.track import BUSY, SATURATED, Outlook, Roster, Track
from hmpd.policy.cmac.trust import Trust
from hmpd.policy.cmac.verdicts import Verdicts
from hmpd.ports import Arrays, Policy, Snapshot

SHARING = 0.05  # of its running time, for which a sleeper may queue and still be moved


class Cmac(Policy):
    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine, settings)
        self._options = schema.read(Options, settings.learning.options, "learning.options")
        self._roster, self._load = Roster(machine), Load(machine)
        self._learner = Learner(machine, self._load, self._options)
        self._objective = OBJECTIVES[settings.learning.objective](machine, settings)
        self._auction = Auction(self._load, self._objective, self._options.exploration)
        self._bids, self._holding = Bids(self._load), Holding(self._load)
        self._verdicts, self._trust = Verdicts(), Trust()
        self._directory = Directory(len(machine.classes))
        self._saved = self._learner.tables, self._learner.trend, self._load, self._directory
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
        bids = self._bids.collect(tracks, self._outlook)
        cost = self._learner.move_cost.stall + self._learner.move_cost.partial
        placed = self._auction.settle(bids, snapshot.weights, self._verdicts.standing, cost)
        return self._masks(bids, placed)

    def observe(self, granted: Masks) -> Sequence[Notice]:
        """A veto needs no handling: a thread learns from the class that it is next seen on."""
        notices, self._notices = self._notices, ()
        return notices

    def _learn(self, snapshot: Snapshot) -> None:
        self._roster.update(snapshot)
        learner, tracks = self._learner, self._roster.tracks.values()
        self._load.update(snapshot.sample, tracks)
        learner.tables.clock += 1
        if snapshot.sample.gap:
            for track in tracks:
                learner.forget(track)
            return
        spinning, doubt = self._spinning(), learner.tables.doubt
        for track in tracks:
            if track.wanted > BUSY and track.thread.tid not in spinning:
                learner.watch(track)
                if track.busy_for == self._options.patience:
                    self._directory.note(track.thread)
        self._notices = self._verdicts.review(tracks)
        judged = {notice.tid for notice in self._notices}
        for track in tracks if judged or doubt != learner.tables.doubt else ():
            track.outlook = None
            if track.thread.pid in judged:  # what it just taught was not about speed
                learner.unlearn(track)
                learner.forget(track)
        for track in tracks:
            if track.lessons and not track.outlook and track.measured:  # it has just taught
                self._directory.note(track.thread, learner.outlook(track))

    def _spinning(self) -> set[int]:
        groups = defaultdict(list)
        for track in self._roster.tracks.values() if self._verdicts.standing else ():
            if (verdict := self._verdicts.standing.get(track.thread.pid)) and verdict.coupled:
                groups[track.thread.pid].append(track)
        return {track.thread.tid for members in groups.values() for track in spinners(members)}

    def _candidates(self, snapshot: Snapshot) -> list[Track]:
        """The threads that it could help to move."""
        tracks = []
        for thread in () if snapshot.sample.gap else snapshot.movable:
            if track := self._roster.tracks.get(thread.tid):
                if why := self._objection(track):
                    self._why[thread.tid] = why, track.rank
                else:
                    tracks.append(track)
        return tracks

    def _objection(self, track: Track) -> Why | None:
        if track.wanted <= BUSY:
            return Why.QUIET
        if track.wanted < SATURATED and track.wanted - track.running > SHARING * track.running:
            return Why.QUIET
        if track.thread.launcher:
            return Why.LAUNCHER
        if track.thread.over_quota:
            return Why.QUOTA
        if verdict := self._verdicts.standing.get(track.thread.pid):
            return None if verdict.coupled else Why.BANNED
        if track.busy_for < self._options.patience and track.thread not in self._directory:
            return Why.NEW
        if track.measured or self._objective.may_guess:
            return Why.WATCHED if track.stalled else None
        stranded = track.wanted > SATURATED and any(self._load.idle_cores[: track.rank])
        return None if stranded else Why.BLIND

    def _outlook(self, track: Track) -> Outlook:
        if track.thread.uid in self._trust.over_bound and track.claims:
            return Outlook([1.0] * len(self.machine.classes), [0.0] * len(self.machine.classes))
        return self._learner.outlook(track)

    def _masks(self, bids: Sequence[Bid], placed: Sequence[int]) -> Masks:
        """A mask for each move, which lasts one interval, and for each thread worth holding."""
        pairs = list(zip(bids, placed, strict=True))
        moves = [(bid.track, rank) for bid, rank in pairs if rank != bid.track.rank]
        self._holding.update(any(rank == t.rank_before and not t.masked for t, rank in moves))
        may_hold = self._holding.needed or self._objective.opposes_kernel
        masks: dict[int, CpuSet] = {}
        for bid, rank in pairs:
            tid, why = bid.track.thread.tid, Why.STAYS
            if rank != bid.track.rank:
                why = self._why_moved(bid, rank)
            elif may_hold and self._worth_holding(bid):
                why = Why.HELD
            self._why[tid] = why, rank
            if why is not Why.STAYS:
                masks[tid] = self.machine.classes[rank].cpus
        return masks

    def _worth_holding(self, bid: Bid) -> bool:
        """Only a thread that would lose by being displaced needs a mask."""
        track, worth = bid.track, self._objective.worth(bid)
        rival = worth[0] if self._objective.opposes_kernel else min(worth)
        return (worth[track.rank] > rival or bool(bid.barred)) and self._holding.harmless(track)

    def _why_moved(self, bid: Bid, rank: int) -> Why:
        if self._load.idle_cores[rank] and (
            rank < bid.track.rank or self._objective.opposes_kernel
        ):
            return Why.TO_IDLE
        if confidence(bid.outlook.deviations[rank]) < 0.5:
            return Why.EXPLORES
        return Why.PROMOTED if rank < bid.track.rank else Why.DEMOTED

    def explain(self, tid: int) -> Insight | None:
        classes, track = self.machine.classes, self._roster.tracks.get(tid)
        if track is None:
            return Insight((Why.QUIET if len(classes) > 1 else Why.ONE_CLASS).value)
        why, rank = self._why.get(tid, (Why.WATCHED, track.rank))
        verdict = self._verdicts.standing.get(track.thread.pid)
        if verdict and verdict.coupled and tid in self._why:
            why = Why.GROUPED
        here, there = classes[track.rank].name, classes[rank].name
        sentence = why.value.format(here=here, there=there, harm=verdict and verdict.why)
        if not (track.stay and track.measured):
            return Insight(sentence)
        # Not the cached outlook: being asked must not change a later decision.
        outlook = self._learner.compare(track.stay)
        sure = confidence(max(outlook.deviations))
        return Insight(sentence, speedups(self.machine, outlook), sure)

    def lessons(self) -> list[dict[str, object]]:
        """What it has learned of each program, in the phase last measured; the latest first."""
        return [
            {
                "uid": uid,
                "program": program,
                "thread": thread,
                "speedups": speedups(self.machine, outlook),
                "confidence": confidence(max(outlook.deviations)),
            }
            for (uid, program, thread), outlook in reversed(self._directory.outlooks.items())
            if outlook
        ]

    def model(self) -> Arrays:
        return {name: array for part in self._saved for name, array in part.save().items()}

    def restore(self, model: Arrays) -> None:
        for part in self._saved:
            part.restore(model)

    def table_use(self) -> dict[str, float]:
        return self._learner.tables.use()
