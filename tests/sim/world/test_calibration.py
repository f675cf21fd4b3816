"""The bundled figures against measurements that they were not fitted to. `-s` prints the errors."""

import csv
import math
from collections import defaultdict
from statistics import fmean, geometric_mean, median

from pytest import approx

from hmpd_sim import load_chip, load_programs
from hmpd_sim.scenario import Chip, Cores
from hmpd_sim.world.hardware import POWER_EXPONENT
from hmpd_sim.world.workload import slow_speed, stages_of

BOARDS = {"RK3588": "rk3588", "RK3399": "rk3399", "Exynos 5422": "exynos5422"}
SBC_BENCH = {
    "7zip-compress": "compress",
    "7zip-decompress": "decompress",
    "openssl-aes-256-cbc-16B": "aes-small",
    "openssl-aes-256-cbc-16KiB": "aes-bulk",
}
SPEC = {"502.gcc_r": "cc1", "505.mcf_r": "graph", "511.povray_r": "render", "525.x264_r": "x264"}
ALDER_LAKE = "Intel Core i9-12900KS"
IDLE_WATTS = {"big": 0.8, "little": 0.1}  # of each cluster of the ODROID-XU3


def rows(shared, name):
    with (shared / "measurements" / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def speedup(program, chip, programs="common"):
    return 1 / slow_speed(stages_of(load_programs(programs)[program], chip))


def two_cores(clock_ratio, relative_ipc):
    return Chip((Cores("1", 1000 * clock_ratio), Cores("0", 1000, relative_ipc=relative_ipc)))


def error(what, pairs):
    """The mean error of (simulated, measured) pairs, as a share."""
    errors = [abs(ours / theirs - 1) for ours, theirs in pairs]
    print(
        f"\n{what}: {len(errors)} rows, mean {fmean(errors):.1%}, worst {max(errors):.1%}", end=""
    )
    return fmean(errors)


def boards(shared):
    """For each board of two classes, its ratio of clocks and its speedups by program."""
    runs = defaultdict(list)
    for row in rows(shared, "sbc-bench"):
        if row["benchmark"] in SBC_BENCH and row["chip"] != "CIX CD8180":
            runs[row["chip"], SBC_BENCH[row["benchmark"]]].append(row)
    clocks, speedups = {}, defaultdict(dict)
    for (chip, program), (little, *_, big) in runs.items():
        clocks[chip] = float(big["freq_mhz"]) / float(little["freq_mhz"])
        speedups[chip][program] = float(big["score"]) / float(little["score"])
    return {chip: (clocks[chip], speedups[chip]) for chip in clocks}


def spec(shared):
    """By chip, suite and benchmark: the ratio of clocks, if it is known, and the speedup."""
    runs = defaultdict(dict)
    for row in rows(shared, "spec-cpu"):
        runs[row["chip"], row["suite"], row["benchmark"]][row["role"]] = row

    def ratio(pair, column):
        big, little = pair["big"][column], pair["little"][column]
        return big and little and float(big) / float(little)

    return {key: (ratio(pair, "freq_mhz"), ratio(pair, "score")) for key, pair in runs.items()}


def test_the_boards_keep_the_rows_that_they_were_fitted_to(shared):
    measured, pairs = boards(shared), []
    for board, name in BOARDS.items():
        clock, speedups = measured[board]
        relative_ipc = load_chip(name).classes[1].relative_ipc
        assert relative_ipc == approx(clock / geometric_mean(speedups.values()), abs=0.001)
        pairs += [(speedup(p, two_cores(clock, relative_ipc)), s) for p, s in speedups.items()]
    assert error("fitted rows of sbc-bench", pairs) < 0.12


def test_speedups_on_other_boards_follow_from_one_row_each(shared):
    sensitivity = load_programs("common")["compress"].phase[0].sensitivity
    ours, flat = [], []
    for board, (clock, speedups) in boards(shared).items():
        if board not in BOARDS:
            known = speedups.pop("compress")
            chip = two_cores(clock, (clock / known) ** (1 / sensitivity))
            ours += [(speedup(program, chip), s) for program, s in speedups.items()]
            flat += [(known, s) for s in speedups.values()]
    assert error("other boards", ours) < 0.1 < error("the same, at one speedup a chip", flat)


def test_spec_programs_on_other_chips(shared):
    measured, pairs = spec(shared), []
    for (chip, _, benchmark), (clock, truth) in measured.items():
        if chip != ALDER_LAKE and benchmark in SPEC and clock:
            others = [s for (c, _, b), (_, s) in measured.items() if c == chip and b not in SPEC]
            cores = two_cores(clock, clock / geometric_mean(others))
            pairs.append((speedup(SPEC[benchmark], cores), truth))
    assert error("SPEC programs on other chips", pairs) < 0.2


def test_a_typical_program_on_alder_lake_against_a_later_suite(shared):
    big, little = load_chip("alderlake").classes
    typical = big.mhz / little.mhz / little.relative_ipc
    by_year = defaultdict(list)
    for (chip, suite, _), (_, truth) in spec(shared).items():
        if chip == ALDER_LAKE:
            by_year[suite[-4:]].append(truth)
    assert typical == approx(geometric_mean(by_year["2017"]), rel=0.005)
    assert error("Alder Lake, SPEC 2026", [(typical, s) for s in by_year["2026"]]) < 0.2


def xu3_traces(shared):
    traces = defaultdict(lambda: defaultdict(list))
    for row in rows(shared, "xu3-paired-traces"):
        if row["ipc"]:
            traces[row["benchmark"]][row["role"]].append(row)
    return dict(sorted(traces.items()))


def test_cbench_speedups_against_the_second_half_of_each_trace(shared):
    def rate(trace):
        later = trace[len(trace) // 2 :]
        return median(float(row["ipc"]) * float(row["freq_mhz"]) for row in later)

    names = {program.source.split()[1]: n for n, program in load_programs("cbench").items()}
    chip = load_chip("exynos5422")
    pairs = [
        (speedup(names[benchmark], chip, "cbench"), rate(trace["big"]) / rate(trace["little"]))
        for benchmark, trace in xu3_traces(shared).items()
    ]
    assert error("cBench, second halves", pairs) < 0.05


def test_power_on_the_programs_left_out_of_the_fit(shared):
    pairs = []
    for role, watts in load_chip("exynos5422").watts.items():
        measured = [
            median(float(row["cluster_power_w"]) for row in trace[role]) - IDLE_WATTS[role]
            for trace in xu3_traces(shared).values()
        ]
        assert watts == approx(fmean(measured[::2]), rel=0.01)
        pairs += [(watts, truth) for truth in measured[1::2]]
    assert error("power of a busy core", pairs) < 0.25


def test_power_at_clocks_left_out_of_the_fit(shared):
    samples = defaultdict(list)
    for row in rows(shared, "xu3-a15-traces"):
        samples[row["suite"], int(row["freq_mhz"])].append(float(row["cluster_power_w"]))
    watts = {key: median(values) for key, values in samples.items()}
    assert approx(POWER_EXPONENT, abs=0.05) == math.log2(
        watts["cBench", 2000] / watts["cBench", 1000]
    )
    pairs = [
        (watts[suite, top] * (mhz / top) ** POWER_EXPONENT, watts[suite, mhz])
        for suite, top, mhz in [
            ("cBench", 2000, 1500),
            ("PARSEC", 1800, 1400),
            ("PARSEC", 1800, 1000),
        ]
    ]
    assert error("power at lower clocks", pairs) < 0.15
