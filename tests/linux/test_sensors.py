import time
from contextlib import closing

import pytest

from hmpd.linux.cpufreq import clock_limits
from hmpd.linux.energy import EnergyMeter
from hmpd.linux.topology import read_topology
from tests.support.sysfs_trees import CPU, chip, lay_out

RAPL, HWMON = "sys/class/powercap/intel-rapl", "sys/class/hwmon/hwmon"


def limits(*khz):
    return {f"{CPU}/cpu{cpu}/cpufreq/scaling_max_freq": limit for cpu, limit in enumerate(khz)}


def test_clock_limits_follow_throttling(tmp_path):
    root = lay_out(tmp_path, chip(khz=[1000, 2000, 2000]) | limits(1000, 2000, 2000))
    machine = read_topology(root).machine
    assert clock_limits(machine, root) == {"big": 1, "little": 1}
    lay_out(root, limits(1000, 1000, 2000))
    assert clock_limits(machine, root) == {"big": 0.75, "little": 1}


def test_boost_above_the_table_is_no_throttling(tmp_path):
    steps = {f"{CPU}/cpu0/cpufreq/scaling_available_frequencies": "3700 2200 "}
    root = lay_out(tmp_path, chip(khz=[4900]) | limits(3700) | steps)
    assert clock_limits(read_topology(root).machine, root) == {"all": 1}


def test_without_sensors_there_is_no_reading(tmp_path):
    gpu = {f"{HWMON}0/name": "amdgpu", f"{HWMON}0/power1_input": 9}
    unreadable = {f"{RAPL}:0/name": "package-0"}
    root = lay_out(tmp_path, chip(capacity=[1024]) | gpu | unreadable)
    assert clock_limits(read_topology(root).machine, root) is None
    assert EnergyMeter.find(root) is None


def test_rapl_adds_packages_only_and_survives_a_wrap(tmp_path):
    zones = {":0": "package-0", ":1": "package-1", ":0:0": "core", ":2": "psys"}

    def write(file, value):
        lay_out(tmp_path, {f"{RAPL}{zone}/{file}": value or name for zone, name in zones.items()})

    write("name", None)
    write("max_energy_range_uj", 10_000_000)
    write("energy_uj", 7_000_000)
    with closing(EnergyMeter.find(tmp_path)) as meter:
        assert (meter.name, meter.joules()) == ("RAPL package-0 + package-1", 0)
        write("energy_uj", 9_000_000)
        assert meter.joules() == 4
        write("energy_uj", 1_000_000)
        assert meter.joules() == 8


def test_an_energy_counter_that_restarts_loses_nothing_already_counted(tmp_path):
    counter = f"{HWMON}0/energy1_input"
    lay_out(tmp_path, {f"{HWMON}0/name": "ina238", counter: 5_000_000})
    with closing(EnergyMeter.find(tmp_path)) as meter:
        for reading, total in ((6_000_000, 1), ("", 1), (2_000_000, 3)):
            lay_out(tmp_path, {counter: reading})
            assert meter.joules() == total


@pytest.mark.parametrize(
    "files",
    [
        {"name": "ina231", "power1_input": 3_000_000, "curr1_input": 600, "in1_input": 5000},
        {"name": "ina3221", "in1_label": "VDD_IN", "in1_input": 5000, "curr1_input": 4000}
        | {"in2_label": "VDD_CPU", "in2_input": 5000, "curr2_input": 600},
    ],
)
def test_three_watts_are_integrated_over_time(tmp_path, files):
    lay_out(tmp_path, {f"{HWMON}0/{name}": text for name, text in files.items()})
    start = time.monotonic()
    with closing(EnergyMeter.find(tmp_path)) as meter:
        time.sleep(0.25)
        assert 3 * 0.25 <= meter.joules() <= 3 * (time.monotonic() - start)
