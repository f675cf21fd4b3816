"""Sarsa on stays: each change of class teaches how much faster that state runs over there."""

from collections.abc import Sequence
from math import exp, log, sqrt

from hmpd.model import Machine
from hmpd.policy.cmac.costs import MissShift, MoveCost
from hmpd.policy.cmac.features import read, state_keys
from hmpd.policy.cmac.load import Load
from hmpd.policy.cmac.options import Options
from hmpd.policy.cmac.stay import Stay
from hmpd.policy.cmac.tables import Lesson, Tables
from hmpd.policy.cmac.track import SATURATED, Outlook, Track
from hmpd.policy.cmac.trend import Trend

REVISIONS = frozenset({2, 8})  # lengths of a stay at which its lessons are redone
MISS_SLACK = 0.35  # how far a move may shift a log miss ratio before the phase is in doubt
SURPRISE = 2.5  # deviations
LARGEST_CLAIM = log(4)  # no speedup is believed to be further than this from the capacity ratio
REFRESH = 16  # the most intervals for which a thread goes without what others have learned
SPINNING = 0.55  # a fall in every log miss ratio that no cache or predictor explains
OUTDATED = 0.25  # the chance that a saved model no longer holds, before any of it is checked
OUTDATED_VARIANCE = 0.3**2
LEAST_ODDS = 0.1  # that it is outdated: one program may have changed though the rest have not
NEGLIGIBLE = 0.002  # a discount at which the bootstrap term is lost in noise
LONGEST_STALL = 4  # intervals lost to a move, beyond which it teaches nothing
SIBLING_DOUBT = 0.05  # the error left in a log speed after correcting for a busy sibling


class Learner:
    def __init__(self, machine: Machine, load: Load, options: Options) -> None:
        self.machine, self.load, self.options = machine, load, options
        self.tables, self.trend = Tables(), Trend(len(machine.classes))
        self.move_cost = MoveCost(options.move_cost)
        self.miss_shift = MissShift(len(machine.classes))
        best = max(core.capacity for core in machine.classes)
        by_capacity = [core.capacity / best for core in machine.classes]
        self._by_capacity = Outlook(by_capacity, [0.0] * len(by_capacity))
        self._log_capacities = [log(share) for share in by_capacity]
        self._no_terms = [0.0] * len(by_capacity)
        self._odds_outdated = OUTDATED / (1 - OUTDATED)
        self._weigh(1.0)

    def watch(self, track: Track) -> None:
        """Take in the last interval of a busy thread."""
        stay, seen = track.stay, self._read(track)
        # A stall that fills whole intervals takes an unknown part of the next one too.
        recovering, track.workless = track.stalled and track.workless, seen is None
        if seen is None or recovering:
            if stay and stay.rank != track.rank:
                track.stalled += 1
                if track.stalled > LONGEST_STALL:
                    self.forget(track)
        elif stay is None or stay.unit is not seen.unit:
            self.forget(track)
            self._begin(track, seen)
        elif stay.rank != seen.rank:
            self._move(track, stay, seen)
        else:
            self._stay(track, stay, seen)

    def _move(self, track: Track, left: Stay, arrived: Stay) -> None:
        # The next action is now known, so the last move's update gets its bootstrap term.
        if self.options.discount**left.length > NEGLIGIBLE:
            self._teach(track, left, next_rank=arrived.rank)
        track.lessons = []
        track.earlier[left.rank] = left
        track.earlier.pop(arrived.rank, None)
        arrived.features[0] = arrived.speed - log(1 - self.move_cost.partial)
        if track.claims:
            # Unlike counters, reports are not split by class, and the kernel moves at any time.
            arrived.mixed = not track.masked
        changes = self.miss_shift.unexplained(left, arrived.rank, arrived.features).values()
        downward = 1 if arrived.rank > left.rank else -1
        track.spun = bool(changes) and all(downward * change > SPINNING for change in changes)
        if not (track.claims or left.mixed or (track.spun and track.has_peers)):
            self.miss_shift.note_move(left, arrived)
            self.move_cost.note_stall(track.stalled)
        track.stalled = 0
        self._begin(track, arrived)

    def _stay(self, track: Track, stay: Stay, seen: Stay) -> None:
        just_moved, track.stalled = stay.length == 1 and track.earlier, 0
        if not stay.unit.reports:
            if more_load := seen.sibling_load - stay.sibling_load:
                self.load.note_sibling(stay.speed - seen.speed, more_load)
            if just_moved and not self._mismatch(stay, seen):
                self.move_cost.note_recovery(stay.speed, seen.speed)
        stay.sibling_load = seen.sibling_load
        if stay.extend(seen.features, track.noise):
            if stay.length in REVISIONS:
                self._begin(track, stay)
            return
        seen.mixed = not stay.mixed  # of two changes in a row, the first was the blend
        if just_moved:  # the phase may have changed during the move
            stay.mixed = True
            self._teach(track, stay)
        track.phase_age = 1
        self.forget(track)
        self._begin(track, seen)

    def unlearn(self, track: Track) -> None:
        """Take back what its latest move taught."""
        for lesson in track.lessons:
            self.tables.retract(lesson)
        track.lessons = []

    def forget(self, track: Track) -> None:
        """Drop the pending transition."""
        track.stay, track.earlier, track.lessons, track.stalled = None, {}, [], 0

    def outlook(self, track: Track) -> Outlook:
        if not (track.stay and track.measured):  # with nothing to measure, nothing is explored
            return self._by_capacity
        if not track.outlook or track.outlook.expires <= self.tables.clock:
            track.outlook = self.compare(track.stay)
        return track.outlook

    def _read(self, track: Track) -> Stay | None:
        """The last interval as a stay of its own, at the speed of a core without siblings."""
        thread, rank, load = track.thread, track.rank, self.load
        counts = thread.counters.get(self.machine.classes[rank].name, {})
        if not thread.run_ns or counts.get("run_ns", thread.run_ns) < thread.run_ns / 5:
            return None
        if not (reading := read(thread, counts, track.reports, load.clock[rank])):
            return None
        seen = Stay(rank, *reading, load.sibling_load(thread.cpu))
        if seen.sibling_load:
            seen.features[0] = seen.speed + load.sibling_cost * seen.sibling_load
        return seen

    def _begin(self, track: Track, stay: Stay) -> None:
        """Tile the stay as it stands, and learn from the moves that led to it."""
        stay.state = state_keys(
            track.program, track.twin, stay.rank, stay.unit, track.wanted > SATURATED, stay.features
        )
        track.stay, track.outlook = stay, None
        self._teach(track, stay)

    def _teach(self, track: Track, stay: Stay, next_rank: int | None = None) -> None:
        """Q(s, a) <- r + discount^n Q(s', a'), where the thread takes a' after staying for n."""
        if not track.earlier:
            return
        first, trusted = not track.lessons, not stay.unit.reports
        self.unlearn(track)
        onward = 0.0 if next_rank is None else self._value(stay, next_rank)[0]
        bootstrap = self.options.discount**stay.length * onward
        for origin in track.earlier.values():
            prior = self._prior(origin, stay.rank)
            reward = _believable(stay.speed - origin.speed, prior)
            variance = self._doubt(origin, stay, track.noise[0])
            if first:
                self._check(origin, stay.rank, reward, variance)
            track.lessons += (
                self._lesson(origin, stay.rank, reward + bootstrap, variance, first),
                self._lesson(stay, origin.rank, -reward, variance, first),  # the way back
            )
        for lesson in track.lessons:
            self.tables.train(lesson, trusted)

    def _lesson(self, stay: Stay, rank: int, target: float, variance: float, first: bool) -> Lesson:
        # Each phase counts once in the trend, or a few busy programs would bend it.
        if first and not self.tables.knows_phase(stay.state, rank):
            self.trend.note(stay, rank, target - self._prior(stay, rank), variance)
        return Lesson(stay.state, rank, target, variance, self.trend.at(stay, rank))

    def _doubt(self, origin: Stay, stay: Stay, noise: float) -> float:
        """The variance of a reward. It is large if the miss ratios say that the phase changed."""
        siblings = SIBLING_DOUBT * (origin.sibling_load - stay.sibling_load)
        mismatch = self._mismatch(origin, stay)
        return origin.variance(noise) + stay.variance(noise) + mismatch**2 + siblings**2

    def _mismatch(self, origin: Stay, stay: Stay) -> float:
        changes = self.miss_shift.unexplained(origin, stay.rank, stay.features).values()
        return min(sum(max(0.0, abs(change) - MISS_SLACK) for change in changes), 0.4)

    def _check(self, origin: Stay, rank: int, reward: float, variance: float) -> None:
        """Loosen entries that a move contradicts, and all saved ones if that keeps happening."""
        tables = self.tables
        if not (trained := tables.last_trained(origin.state, rank)):
            return
        # Judge the entry as it was saved, without the doubt that this check is to settle.
        doubt, tables.doubt = tables.doubt, 0.0
        believed, uncertainty = self._value(origin, rank)
        tables.doubt = doubt
        error, expected = (reward - believed) ** 2, uncertainty + variance
        if error > SURPRISE**2 * expected:
            tables.loosen(origin.state, rank, error)
        if trained <= tables.restored_at and not origin.unit.reports:
            wider = expected + OUTDATED_VARIANCE
            self._weigh(exp(min(error / expected - error / wider, 12) / 2) * sqrt(expected / wider))

    def _weigh(self, likelihood_ratio: float) -> None:
        """Bayes' rule on whether the saved model is outdated."""
        self._odds_outdated = odds = max(
            LEAST_ODDS, min(self._odds_outdated * likelihood_ratio, 1e3)
        )
        self.tables.doubt = OUTDATED_VARIANCE * odds

    def compare(self, stay: Stay) -> Outlook:
        logs, deviations = [], []
        for rank, clock in enumerate(self._clock_terms(stay)):
            mean, variance = self._value(stay, rank)
            logs.append(mean + clock)
            deviations.append(sqrt(variance))
        best, expires = max(logs), self.tables.clock + min(2 * stay.length, REFRESH)
        return Outlook([exp(value - best) for value in logs], deviations, expires)

    def _value(self, stay: Stay, rank: int) -> tuple[float, float]:
        """Q and its variance. Staying changes nothing, so it needs no entry."""
        if rank == stay.rank:
            return 0.0, 0.0
        return self.tables.estimate(
            stay.state, rank, self._prior(stay, rank), self.trend.at(stay, rank)
        )

    def _prior(self, stay: Stay, rank: int) -> float:
        """The capacity ratio, in the stay's unit."""
        ratio = self._log_capacities[rank] - self._log_capacities[stay.rank]
        return ratio - self._clock_terms(stay)[rank]

    def _clock_terms(self, stay: Stay) -> Sequence[float]:
        """By class, what turns a change in log speed of this unit into one of work a second."""
        return self.load.log_clock_ratios[stay.rank] if stay.unit.per_cycle else self._no_terms


def _believable(reward: float, prior: float) -> float:
    return max(prior - LARGEST_CLAIM, min(reward, prior + LARGEST_CLAIM))
