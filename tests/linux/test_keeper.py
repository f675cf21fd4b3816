"""The keeper alone, on the model kernel."""

import pytest

from hmpd.linux.keeper import Keeper, Order
from hmpd.linux.recovery import undo
from tests.faults.episode import calm_kernel
from tests.faults.fake_kernel import Death
from tests.faults.world import CLASSES, SHELL

BIG, _, LITTLE = CLASSES


class Machine:
    def __init__(self):
        self.kernel = calm_kernel()
        self.world = self.kernel.world
        self.keeper = Keeper(self.kernel, self.kernel)
        self.worker, self.other = (self.world.spawn(SHELL, name, busy=True) for name in "ab")
        self.world.advance(10**9)
        self.written = []
        self.kernel.on_set = lambda task, cpus: self.written.append((task.tid, cpus))

    def pin(self, task, cpus=BIG, via=None):
        self.keeper.apply(order(task, cpus, via))

    def once_on(self, cpus, action):
        """Do something at hmpd's first call after the worker has been given this mask."""

        def on_call():
            if self.worker.mask == cpus:
                self.kernel.on_call = lambda: None
                action()

        self.kernel.on_call = on_call

    def narrowed(self):
        return [task for task in self.world.tasks.values() if task.setter]


def order(task, cpus, via=None):
    return {task.tid: Order(task.process.pid, task.start_ns, cpus, via)}


@pytest.fixture
def machine():
    return Machine()


def test_an_exchange_lands_each_thread_on_its_cpu_with_one_write_of_the_ledger(machine):
    a, b = machine.worker, machine.other
    orders = order(a, BIG, via=5) | order(b, LITTLE, via=0)
    machine.keeper.apply(orders)
    machine.keeper.apply(orders)
    assert machine.written == [(a.tid, {5}), (a.tid, BIG), (b.tid, {0}), (b.tid, LITTLE)]
    assert machine.kernel.asked["write"] == 1


def test_a_cpu_outside_the_mask_is_not_passed_through(machine):
    machine.pin(machine.worker, BIG, via=0)
    assert machine.written == [(machine.worker.tid, BIG)]


def test_a_kill_between_the_two_writes_is_undone(machine):
    def die():
        raise Death

    machine.once_on({5}, die)
    with pytest.raises(Death):
        machine.pin(machine.worker, via=5)
    machine.world.clone(machine.worker, thread=False)
    assert undo(machine.kernel, machine.kernel) == 2
    assert not machine.narrowed()


def test_a_child_forked_between_the_two_writes_is_released(machine):
    machine.once_on({5}, lambda: machine.world.clone(machine.worker, thread=False))
    machine.pin(machine.worker, via=5)
    assert len(machine.narrowed()) == 2
    machine.keeper.sweep()
    assert (machine.narrowed(), machine.worker.mask) == ([machine.worker], BIG)


def test_a_thread_is_not_left_on_one_cpu_when_widening_is_refused(machine):
    machine.once_on({5}, lambda: setattr(machine.kernel, "refusals", 1))
    machine.pin(machine.worker, via=5)
    assert not machine.narrowed()


def test_a_mask_that_a_user_sets_between_the_two_writes_stays(machine):
    machine.once_on({5}, lambda: machine.world.set_mask(machine.worker, LITTLE, "user"))
    machine.pin(machine.worker, via=5)
    machine.keeper.close()
    assert machine.worker.mask == LITTLE
