"""Turns counters into readings, and a reading into its keys in the five tables."""

from _blake2 import blake2b  # hashlib's own, which would also load 4 MB of OpenSSL
from collections.abc import Sequence
from functools import lru_cache
from math import floor, isnan, nan
from typing import NamedTuple

import numpy as np

from hmpd.core.names import Identity
from hmpd.model import Counts, Machine
from hmpd.policy.cmac import tuning
from hmpd.policy.cmac.threads import Floats, Ints, Threads

# A unit is a sum of these. Speeds in different units are never compared.
REPORTS = 1  # the thread's own word, in place of instructions
PER_CYCLE = 2  # in place of per second, so that a changing clock teaches nothing

_EVENTS = ("run_ns", "cycles", "instructions", "llc_misses", "branch_misses")
_NOTHING: Counts = {}
_PRIME, _MULTIPLIER, _MISSING = (1 << 61) - 1, 0x1B873593CC9E2D51, 1 << 20


class Reading(NamedTuple):
    """One interval of each thread, on the class where it ended. NaN is a missing figure."""

    unit: Ints
    features: Floats  # logs of speed, last-level cache misses an instruction and branch misses
    rates: Floats  # logs of work and of those misses, for each second that it was not queued
    hz: Floats  # counted cycles for each second of running


class Counters:
    def __init__(self, machine: Machine) -> None:
        self._classes, self._reports_s = list(machine.named), np.zeros(0)

    def read(self, threads: Threads) -> Reading:
        pairs = zip(threads.field["counters"], threads.rank.tolist(), strict=True)
        gets = [counters.get(self._classes[rank], _NOTHING).get for counters, rank in pairs]
        counts = np.array([get(event, nan) for event in _EVENTS for get in gets], float)
        counts = counts.reshape(len(_EVENTS), -1)
        counts[:3][counts[:3] < 1] = nan
        counted_ns, cycles = np.where(counts[0] > 0, counts[0], threads.run_ns), counts[1]
        ratios = counts[2:] / counts[2] + tuning.MISS_FLOOR
        self._reports_s = threads.carry(self._reports_s, 0) - threads.seconds
        if threads.field["progress"].count(None) < len(gets) or (self._reports_s > 0).any():
            work = np.array(threads.field["progress"], float) * counted_ns / threads.run_ns
            self._reports_s[work >= 0] = tuning.REPORTS_S
            counts[2] = np.where(self._reports_s > 0, work, counts[2])
        ratios[0] = counts[2] / np.where(cycles > 0, cycles, counted_ns)
        unqueued = threads.running / (1 - threads.wanted + threads.running)
        features, rates = np.log(ratios.T), np.log(counts[2:] * (1e9 * unqueued / counted_ns)).T
        # A short visit to a class is mostly cold caches.
        usable = np.isfinite(features[:, 0]) & threads.busy & (counted_ns > threads.run_ns / 5)
        features[~usable] = rates[~usable] = rates[np.isinf(rates)] = nan
        unit = REPORTS * (self._reports_s > 0) + PER_CYCLE * (cycles > 0)
        return Reading(unit, features, rates, cycles / counted_ns * 1e9)


def state_keys(
    name: Identity, twin: int, rank: int, unit: int, saturated: bool, features: Sequence[float]
) -> tuple[int, ...]:
    """The state's key in each table, or 0. `twin` numbers the threads that share a name."""
    anyone = _mix(1 + unit + 4 * rank)
    own = _mix(anyone + program_key(name))
    shared = not unit & REPORTS  # reports can lie, so they reach only their own program
    return (
        shared and anyone,
        shared and _tile(anyone + saturated, features, tuning.COUNTERS_TILE, 0.25),
        own,
        _tile(own, features, tuning.PHASE_TILE, 0.0),
        _tile(own + twin, features, tuning.PHASE_TILE, 0.5),
    )


@lru_cache(tuning.KNOWN_PROGRAMS)
def program_key(name: Identity) -> int:
    """The same in every run, and too hard to forge for one user to pose as another."""
    return int.from_bytes(blake2b(ascii(name).encode(), digest_size=8).digest())


def _tile(key: int, features: Sequence[float], widths: Sequence[float], offset: float) -> int:
    for value, width in zip(features, widths, strict=True):
        key = key * _MULTIPLIER + (_MISSING if isnan(value) else floor(value / width + offset))
    return _mix(key)


def _mix(key: int) -> int:
    """Ends a polynomial hash, which unlike `hash` is the same on every platform."""
    return key * _MULTIPLIER % _PRIME or 1
