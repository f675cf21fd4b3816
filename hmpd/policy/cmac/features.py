"""Turns a thread's sample into a reading, and a reading into its keys in the five tables."""

from collections.abc import Sequence
from hashlib import blake2b
from math import floor, log
from typing import NamedTuple

from hmpd.model import Counts, ThreadSample
from hmpd.policy.cmac.tables import State

Features = list[float | None]
"""Logs of speed, far-cache misses and branch misses. One that was not counted is None."""

MISS_FLOOR = 5e-5  # misses per instruction below which differences are noise
COUNTERS_TILE = (0.45, 1.6, 2.0)
PHASE_TILE = (0.35, 0.6, 0.6)

_PRIME, _MULTIPLIER = (1 << 61) - 1, 0x1B873593CC9E2D51
_MISSING = 1 << 20


class Unit(NamedTuple):
    """What a speed is measured in. Speeds in different units are never compared."""

    reports: bool  # the thread's own word, in place of instructions
    per_cycle: bool  # in place of per second, so that a changing clock teaches nothing


UNITS = {(r, c): Unit(r, c) for r in (False, True) for c in (True, False)}


def read(
    thread: ThreadSample, counts: Counts, reports: bool, clock: float
) -> tuple[Unit, Features] | None:
    """The thread's speed and miss ratios on one class, whose clock is at this share of its top."""
    instructions, cycles = counts.get("instructions"), counts.get("cycles")
    counted_ns = counts.get("run_ns") or thread.run_ns
    work = (thread.progress or 0) * counted_ns / thread.run_ns if reports else instructions
    if not work:
        return None
    features: Features = [log(work) - log(cycles or counted_ns * clock), None, None]
    if instructions and instructions >= 1:
        if (misses := counts.get("llc_misses")) is not None:
            features[1] = log(misses / instructions + MISS_FLOOR)
        if (misses := counts.get("branch_misses")) is not None:
            features[2] = log(misses / instructions + MISS_FLOOR)
    return UNITS[reports, bool(cycles)], features


def program_key(uid: int, program: str, thread_name: str) -> int:
    """The same in every run, and too hard to forge for one user to pose as another."""
    name = ascii((uid, program, thread_name)).encode()
    return int.from_bytes(blake2b(name, digest_size=8).digest())


def state_keys(
    program: int, twin: int, rank: int, unit: Unit, saturated: bool, features: Features
) -> State:
    """The state's key in each table. `twin` numbers the live threads that share a name."""
    anyone = _mix(1 + unit.reports + 2 * unit.per_cycle + 4 * rank)
    own = _mix(anyone + program)
    shared = not unit.reports  # reports can lie, so they reach only their own program
    return (
        shared and anyone,
        shared and _tile(anyone + saturated, features, COUNTERS_TILE, 0.25),
        own,
        _tile(own, features, PHASE_TILE, 0.0),
        _tile(own + twin, features, PHASE_TILE, 0.5),
    )


def _tile(key: int, features: Features, widths: Sequence[float], offset: float) -> int:
    for index, value in enumerate(features):
        key = key * _MULTIPLIER + (
            _MISSING if value is None else floor(value / widths[index] + offset)
        )
    return _mix(key)


def _mix(key: int) -> int:
    """Ends a polynomial hash, which unlike `hash` is the same on every platform."""
    return key * _MULTIPLIER % _PRIME or 1
