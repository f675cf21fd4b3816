"""Small scenarios whose right answers can be worked out by hand."""

from hmpd import schema
from hmpd_sim import Scenario

BIG, LITTLE = frozenset({1}), frozenset({0})


def chip(big="1", little="0", **more):
    classes = [
        {"cpus": big, "mhz": 2000, "capacity": 1024, "watts": 2},
        {"cpus": little, "mhz": 1000, "capacity": 400, "watts": 0.25},
    ]
    return {"classes": classes, **more}


def steady(little, **more):
    """A program of IPC 1 on a big core, with this share of that speed on a little one."""
    return {"phase": [{"speed": {"big": 1, "little": little}, **more}]}


def scenario(*processes, **keys):
    """Without noise, chance or a cost for moves, unless `keys` bring them."""
    defaults = {
        "chip": chip(),
        "program": {"keen": steady(0.25), "mild": steady(0.75)},
        "process": [{"program": p} if isinstance(p, str) else p for p in processes],
        "duration_s": 100,
        "kernel": {"reshuffle": 0, "move_s": 0},
        "counters": {"noise": 0},
    }
    return schema.read(Scenario, defaults | keys, "test")
