"""Phased models of the 15 SPEC CPU2006 programs in Yan's thesis. They are models, not traces.

MEASURED, for twelve of them: how many times its IPC on a little core a program has on a big one,
and its branch misses. Both are rounded from Jiajie Chen's runs of the nearest SPEC CPU 2017
program on the Apple M1 (github.com/jiegec/blog-source, docs/benchmark).

ASSUMED: those two figures for astar, hmmer and soplex, and everything in a `Stretch`. Phases are
far shorter than real ones, so that a run of thousands of steps meets many of them.
"""

from typing import NamedTuple

from hmpd_sim.scenario import EVERY_CLASS, Phase, Program

WIDTH = 4  # of the big core, and of the little one in the thesis's second machine


class Stretch(NamedTuple):
    millions: float  # of instructions
    ipc: float  # on the big core
    gain: float  # from the big core, against the program's other phases
    loads: float  # this and the next three are shares of its instructions
    stores: float
    branches: float
    floating: float
    l1d_mpki: float
    l2_mpki: float


class Model(NamedTuple):
    measured_on: str | None
    ipc_ratio: float
    branch_mpki: float
    l1i_mpki: float
    stretches: list[tuple[float, ...]]


# fmt: off
MODELS = {
    # Stretch:  M    IPC  gain  loads stores branch  fp  L1D   L2
    "astar": Model(None, 1.5, 12.0, 0.1, [
        (1.5,   0.9, 0.85, 0.27, 0.05, 0.20, 0.00, 18,  2.0),
        (0.6,   0.5, 1.00, 0.38, 0.04, 0.16, 0.00, 40,  9.0),
        (1.0,   1.5, 1.25, 0.24, 0.12, 0.12, 0.02,  8,  0.5)]),
    "bzip2": Model("xz", 1.3, 6.0, 0.1, [
        (2.0,   1.0, 0.90, 0.30, 0.08, 0.18, 0.00, 20,  4.0),
        (1.5,   1.9, 1.25, 0.22, 0.16, 0.11, 0.00,  4,  0.3),
        (0.5,   1.4, 0.95, 0.26, 0.10, 0.15, 0.00,  9,  1.0)]),
    "dealii": Model("parest", 1.4, 2.5, 0.5, [
        (3.0,   1.9, 0.90, 0.30, 0.10, 0.19, 0.10,  5,  0.3),
        (1.2,   1.1, 1.30, 0.42, 0.03, 0.10, 0.30, 30,  5.0)]),
    "gcc": Model("gcc", 1.8, 3.0, 8.0, [
        (0.8,   1.3, 0.85, 0.26, 0.12, 0.24, 0.00, 10,  1.0),
        (0.3,   0.6, 1.25, 0.15, 0.30, 0.18, 0.00, 45, 12.0),
        (1.2,   1.7, 1.05, 0.28, 0.11, 0.21, 0.00,  7,  0.5),
        (0.4,   0.8, 0.80, 0.33, 0.07, 0.26, 0.00, 28,  5.0)]),
    "gobmk": Model("leela", 1.4, 11.0, 12.0, [
        (1.0,   1.1, 0.95, 0.27, 0.13, 0.21, 0.00,  5,  0.4),
        (0.5,   1.4, 1.10, 0.25, 0.17, 0.16, 0.00,  8,  0.8)]),
    "h264": Model("x264", 2.0, 1.0, 1.5, [
        (3.0,   2.5, 1.10, 0.38, 0.11, 0.06, 0.00,  3,  0.2),
        (0.8,   1.6, 0.75, 0.29, 0.15, 0.13, 0.01,  6,  0.8)]),
    "hmmer": Model(None, 2.1, 1.0, 0.1, [
        (8.0,   2.6, 1.00, 0.41, 0.16, 0.07, 0.00,  4,  0.2),
        (0.3,   1.5, 0.70, 0.28, 0.09, 0.16, 0.08,  2,  0.1)]),
    "lbm": Model("lbm", 3.2, 0.01, 0.1, [
        (4.0,   1.0, 1.00, 0.22, 0.10, 0.01, 0.58, 50, 25.0),
        (0.3,   0.7, 0.70, 0.35, 0.05, 0.08, 0.30, 60, 30.0)]),
    "mcf": Model("mcf", 1.5, 14.0, 0.1, [
        (0.4,   0.25, 0.80, 0.36, 0.08, 0.24, 0.00, 120, 50.0),
        (0.6,   0.6, 1.30, 0.30, 0.04, 0.20, 0.00, 70, 20.0)]),
    "namd": Model("namd", 2.2, 1.0, 0.1, [
        (5.0,   2.3, 1.05, 0.26, 0.06, 0.02, 0.52,  8,  0.1),
        (1.0,   1.8, 0.80, 0.30, 0.10, 0.09, 0.32, 10,  0.3)]),
    "omnetpp": Model("omnetpp", 1.7, 6.0, 4.0, [
        (1.0,   0.6, 0.95, 0.33, 0.17, 0.21, 0.02, 35, 14.0),
        (0.4,   0.8, 1.15, 0.30, 0.21, 0.18, 0.03, 24,  8.0)]),
    "perl": Model("perlbench", 2.0, 1.0, 9.0, [
        (2.0,   1.9, 1.10, 0.28, 0.15, 0.19, 0.00,  4,  0.2),
        (0.6,   1.1, 0.75, 0.32, 0.10, 0.24, 0.00, 12,  2.0),
        (1.0,   1.6, 1.00, 0.25, 0.18, 0.21, 0.00,  6,  0.5)]),
    "povray": Model("povray", 2.0, 0.7, 3.0, [
        (2.5,   1.9, 1.05, 0.32, 0.12, 0.16, 0.24, 12,  0.1),
        (1.0,   1.6, 0.90, 0.30, 0.15, 0.20, 0.15, 16,  0.1)]),
    "soplex": Model(None, 1.7, 5.0, 0.3, [
        (0.9,   0.6, 1.20, 0.38, 0.05, 0.13, 0.22, 55, 22.0),
        (0.7,   1.3, 0.80, 0.29, 0.09, 0.21, 0.10, 15,  2.0)]),
    "xalan": Model("xalancbmk", 1.4, 1.0, 6.0, [
        (1.6,   0.9, 0.90, 0.33, 0.06, 0.31, 0.00, 32,  5.0),
        (1.2,   1.7, 1.25, 0.28, 0.13, 0.24, 0.00, 10,  0.8)]),
}
# fmt: on


def programs(little_width: int = WIDTH) -> dict[str, Program]:
    """A narrower little core takes longer to issue each instruction, and stalls as much."""
    return {name: _program(model, 1 / little_width - 1 / WIDTH) for name, model in MODELS.items()}


def _program(model: Model, extra_cpi: float) -> Program:
    stretches = [Stretch(*row) for row in model.stretches]
    big_cycles = sum(s.millions / s.ipc for s in stretches)
    scale = model.ipc_ratio * big_cycles / sum(s.millions / s.ipc * s.gain for s in stretches)
    branches = sum(s.millions * s.branches for s in stretches) / sum(s.millions for s in stretches)
    phases = tuple(
        Phase(
            instructions=s.millions * 1e6,
            ipc={"big": s.ipc, "little": 1 / (scale * s.gain / s.ipc + extra_cpi)},
            llc_mpki=s.l2_mpki,
            branch_mpki=model.branch_mpki * s.branches / branches,
            cache_mb=min(1.0, s.l1d_mpki / 40),
            cache_loss=min(0.3, (s.l1d_mpki - s.l2_mpki) / 100),
            counters={name: {EVERY_CLASS: rate} for name, rate in _events(model, s).items()},
        )
        for s in stretches
    )
    if model.measured_on is None:
        return Program(phases, "assumed")
    measured = f"IPC ratio and branch misses of {model.measured_on}_r on an M1, by Jiajie Chen"
    return Program(phases, f"{measured}; the rest is assumed")


def _events(model: Model, s: Stretch) -> dict[str, float]:
    """The thesis's counters, for each instruction. A queue fills as misses hold up its head."""
    integer = 1 - s.loads - s.stores - s.branches - s.floating
    held_up = 0.1 + s.l1d_mpki / 100 + s.l2_mpki / 50
    return {
        "loads": s.loads,
        "stores": s.stores,
        "branches": s.branches,
        "int_multiplies": 0.03 * integer,
        "int_divides": 0.002 * integer,
        "fp_adds": 0.45 * s.floating,
        "fp_multiplies": 0.38 * s.floating,
        "fp_divides": 0.02 * s.floating,
        "vector_ops": 0.15 * s.floating,
        "l1i_misses": model.l1i_mpki / 1000,
        "l2i_misses": min(0.05 * model.l1i_mpki, s.l2_mpki / 2) / 1000,
        "l1d_misses": s.l1d_mpki / 1000,
        "issue_queue_fill": held_up,
        "load_queue_fill": 3 * s.loads * held_up,
        "store_queue_fill": 3 * s.stores * held_up,
    }
