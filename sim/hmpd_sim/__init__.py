"""A simulated machine for hmpd's control loop."""

from hmpd_sim.library import bundled, load_chip, load_programs, load_scenario
from hmpd_sim.results import Result
from hmpd_sim.runner import run, settings_for
from hmpd_sim.scenario import Scenario
from hmpd_sim.world.simulator import Simulator

__all__ = [
    "Result",
    "Scenario",
    "Simulator",
    "bundled",
    "load_chip",
    "load_programs",
    "load_scenario",
    "run",
    "settings_for",
]
