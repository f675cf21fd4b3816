from pathlib import Path

from hmpd.linux.pins.recovery import undo
from tests.faults.episode import calm_kernel
from tests.faults.world import CLASSES, SHELL


def test_a_ledger_of_format_1_is_undone():
    kernel = calm_kernel()
    world = kernel.world
    held, released = world.spawn(SHELL, "ffmpeg"), world.spawn(SHELL, "xz")
    world.advance(2 * 10**9)
    world.set_mask(held, CLASSES[0], "hmpd")
    world.set_mask(released, CLASSES[2], "user")
    heir = world.clone(held, thread=True)
    kernel.ledger = Path(__file__).with_name("ledger-1.json").read_bytes()
    assert undo(kernel, kernel) == 2
    assert [task.setter for task in (held, heir, released)] == [None, None, "user"]
    assert kernel.ledger is None


def test_a_ledger_with_the_optional_fields_is_undone():
    kernel = calm_kernel()
    world = kernel.world
    chosen, execed = world.spawn(SHELL, "ffmpeg"), world.spawn(SHELL, "xz")
    world.advance(2 * 10**9)
    world.set_mask(chosen, CLASSES[0], "user")
    world.set_mask(execed, CLASSES[0], "hmpd")
    kernel.ledger = Path(__file__).with_name("ledger-1-leaders.json").read_bytes()
    assert undo(kernel, kernel) == 1
    assert [task.setter for task in (chosen, execed)] == ["user", None]
