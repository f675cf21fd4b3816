"""The published experiments, by name. This list can be read without the extra that they need."""

from typing import NamedTuple


class Size(NamedTuple):
    steps: int  # intervals in a run
    episodes: int  # runs in a training
    seeds: int


class Experiment(NamedTuple):
    summary: str
    function: str  # it takes a Study, and returns a Report
    quick: Size
    standard: Size


_QUICK, _LONG, _SHORT = Size(500, 4, 1), Size(5000, 6, 3), Size(2500, 4, 2)
_QUICK_TILES, _TILES = Size(40, 20, 1), Size(100, 50, 1)

EXPERIMENTS = {
    "router": Experiment(
        "quartile on the router, run after run", "router:router", Size(80, 100, 2), Size(80, 200, 6)
    ),
    "tiles-pairs": Experiment(
        "tiles on 68 pairs of 13 programs", "completion_time:pairs", _QUICK_TILES, _TILES
    ),
    "tiles-four": Experiment(
        "tiles on four cores, against two",
        "completion_time:four",
        Size(40, 20, 2),
        Size(100, 50, 3),
    ),
    "pairs": Experiment(
        "neural on all 105 pairs", "mixes:pairs", Size(250, 3, 1), Size(2500, 4, 1)
    ),
    "mixes": Experiment("the 12 mixes, with free switches", "mixes:free", _QUICK, _LONG),
    "switches": Experiment(
        "the 12 mixes with costly switches, and their counts", "mixes:costly", _QUICK, _LONG
    ),
    "online": Experiment(
        "neural in one run from nothing", "regimes:online", Size(2000, 1, 1), Size(25_000, 1, 1)
    ),
    "offline": Experiment(
        "one network trained on the mixes in turn, in two orders",
        "regimes:offline",
        Size(500, 24, 1),
        Size(5000, 12, 3),
    ),
    "ensemble": Experiment(
        "the other 11 mixes' networks, on the twelfth", "regimes:ensemble", _QUICK, _LONG
    ),
    "q-learning": Experiment("Q-learning against Sarsa", "variants:methods", _QUICK, _SHORT),
    "actions": Experiment(
        "mapping actions against stay and switch", "variants:actions", _QUICK, _SHORT
    ),
    "seeds": Experiment(
        "what the initial weights decide", "variants:weights", Size(500, 4, 3), Size(2500, 4, 4)
    ),
    "tuning": Experiment(
        "each chosen parameter of neural against its neighbours",
        "tuning:neural",
        _QUICK,
        Size(2500, 4, 1),
    ),
    "switches-tuning": Experiment(
        "the same with costly switches",
        "tuning:neural_with_costly_switches",
        _QUICK,
        Size(2500, 4, 1),
    ),
    "tiles-tuning": Experiment("the same for tiles", "tuning:tiles", _QUICK_TILES, _TILES),
}
