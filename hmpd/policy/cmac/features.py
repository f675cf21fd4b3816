"""Turns a thread's sample into a reading, and a reading into its cells in the five tables."""

from collections.abc import Sequence
from hashlib import blake2b
from math import floor, log
from typing import NamedTuple

from hmpd.model import Counts, ThreadSample
from hmpd.policy.cmac.tables import Cells

Features = list[float | None]
"""Logs of speed, far-cache misses and branch misses. One that was not counted is None."""

MISS_FLOOR = 5e-5  # misses per instruction below which differences are noise
COUNTERS_TILE = (0.45, 1.6, 2.0)
PHASE_TILE = (0.35, 0.6, 0.6)
THREAD_TILE = (0.35, 0.6, 0.6)

_ACTION_STRIDE = 0x1E3779B97F4A7C1  # odd, so each action has its own slot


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
    features: Features = [log(work) - log(cycles or counted_ns * clock)]
    for name in ("llc_misses", "branch_misses"):
        misses = counts.get(name)
        known = misses is not None and instructions
        features.append(log(misses / instructions + MISS_FLOOR) if known else None)
    return UNITS[reports, bool(cycles)], features


def program_key(uid: int, program: str, thread_name: str) -> int:
    return _hash(uid, program, thread_name)


def state_keys(
    program: int, twin: int, rank: int, unit: Unit, saturated: bool, features: Features
) -> Cells:
    """The state's key in each table. `twin` numbers the live threads that share a name."""
    where = rank, *unit
    shared = not unit.reports  # reports can lie, so they reach only their own program
    return (
        shared and _hash(*where),
        shared and _hash(*where, saturated, *_tile(features, COUNTERS_TILE, 0.25)),
        _hash(*where, program),
        _hash(*where, program, *_tile(features, PHASE_TILE, 0.0)),
        _hash(*where, program, twin, *_tile(features, THREAD_TILE, 0.5)),
    )


def with_action(state: Cells, rank: int) -> Cells:
    return [key and key + rank * _ACTION_STRIDE for key in state]


def _tile(features: Features, widths: Sequence[float], offset: float) -> list[int | None]:
    pairs = zip(features, widths, strict=True)
    return [None if x is None else floor(x / width + offset) for x, width in pairs]


def _hash(*parts: object) -> int:
    """62 bits that are the same in every run and on every platform, unlike `hash`."""
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest()) >> 2 or 1
