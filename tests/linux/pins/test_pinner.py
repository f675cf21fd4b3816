"""The pinner alone, on the model kernel."""

import json

import pytest

from hmpd.linux.pins.pinner import Order, Pinner
from hmpd.linux.pins.recovery import resume, undo
from hmpd.linux.pins.write_backs import ONE_CPU_NS, WIDER_NS
from tests.faults.episode import calm_kernel
from tests.faults.fake_kernel import Death
from tests.faults.world import CLASSES, PRESENT, SHELL

BIG, _, LITTLE = CLASSES


class Machine:
    def __init__(self):
        self.kernel = calm_kernel()
        self.world = self.kernel.world
        self.pinner = Pinner(self.kernel, self.kernel)
        self.worker, self.other = (self.world.spawn(SHELL, name, busy=True) for name in "ab")
        self.world.advance(10**9)
        self.written = []
        self.kernel.on_set = lambda task, cpus: self.written.append((task.tid, cpus))

    def pin(self, task, cpus=BIG, via=None):
        self.pinner.apply(order(task, cpus, via))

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
    machine.pinner.apply(orders)
    machine.pinner.apply(orders)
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
    machine.pinner.sweep()
    assert (machine.narrowed(), machine.worker.mask) == ([machine.worker], BIG)


def test_a_thread_is_not_left_on_one_cpu_when_widening_is_refused(machine):
    machine.once_on({5}, lambda: setattr(machine.kernel, "refusals", 1))
    machine.pin(machine.worker, via=5)
    assert not machine.narrowed()


def test_a_mask_that_a_user_sets_between_the_two_writes_stays(machine):
    machine.once_on({5}, lambda: machine.world.set_mask(machine.worker, LITTLE, "user"))
    machine.pin(machine.worker, via=5)
    machine.pinner.close()
    assert machine.worker.mask == LITTLE


def test_holding_masks_on_a_machine_that_starts_nothing_costs_one_question(machine):
    machine.pin(machine.worker, via=5)
    machine.world.advance(10**9)
    machine.pinner.sweep()
    machine.kernel.asked.clear()
    machine.pinner.sweep()
    machine.pin(machine.worker, via=5)
    assert machine.kernel.asked == {"last_id": 1}


def test_a_deleted_ledger_is_written_again(machine):
    machine.pin(machine.worker)
    written, machine.kernel.ledger = machine.kernel.ledger, None
    machine.pinner.sweep()
    assert json.loads(machine.kernel.ledger) == json.loads(written)


def test_an_entry_with_another_mask_does_not_hide_an_heir(machine):
    machine.pin(machine.worker)
    heir = machine.world.clone(machine.worker, thread=True)
    ledger = json.loads(machine.kernel.ledger)
    ledger["pins"].append(
        ledger["pins"][0] | {"tid": heir.tid, "start_ns": heir.start_ns, "new": "0"}
    )
    machine.kernel.ledger = json.dumps(ledger).encode()
    undo(machine.kernel, machine.kernel)
    assert not machine.narrowed()


class TestExec:
    @pytest.fixture
    def thread(self, machine):
        thread = machine.world.clone(machine.worker, thread=True)
        machine.world.advance(10**9)
        return thread

    @pytest.mark.parametrize("leaders", [None, BIG, LITTLE], ids=["free", "same", "other"])
    @pytest.mark.parametrize("killed", [False, True], ids=["stop", "kill"])
    def test_a_thread_that_runs_the_same_program_is_released(
        self, machine, thread, leaders, killed
    ):
        machine.pinner.apply(
            order(thread, BIG) | (order(machine.worker, leaders) if leaders else {})
        )
        machine.world.exec(thread, machine.worker.name)
        undo(machine.kernel, machine.kernel) if killed else machine.pinner.close()
        assert not machine.narrowed()

    @pytest.mark.parametrize("chosen", ["before", "after"])
    def test_a_leader_keeps_the_same_mask_from_its_user_when_the_thread_ends(
        self, machine, thread, chosen
    ):
        if chosen == "after":
            machine.pin(thread)
        machine.world.set_mask(machine.worker, BIG, "user")
        machine.pinner.sweep()
        machine.pin(thread)
        machine.world.exit(thread)
        undo(machine.kernel, machine.kernel)
        assert machine.worker.mask == BIG

    def test_a_later_owner_of_the_leaders_id_keeps_its_users_mask(self, machine):
        world = machine.world
        machine.pin(machine.worker)
        world.clone(machine.worker, thread=True)
        machine.worker.process.denied = True  # so that the heir stays in the ledger
        machine.pinner.sweep()
        world.exit(machine.worker)
        stranger = world.clone(world.tasks[SHELL], thread=False, tid=machine.worker.tid)
        world.set_mask(stranger, BIG, "user")
        machine.pinner.close()
        assert (stranger.tid, stranger.mask) == (machine.worker.tid, BIG)


@pytest.mark.parametrize(
    ("other", "lasting_ns", "released"),
    [
        ({0}, ONE_CPU_NS - 10**9, True),
        ({0}, ONE_CPU_NS + 10**9, False),
        (LITTLE, WIDER_NS - 10**9, True),
        (LITTLE, WIDER_NS + 10**9, False),
    ],
)
def test_our_mask_is_released_if_it_returns_soon_and_is_the_users_if_later(
    machine, other, lasting_ns, released
):
    machine.pin(machine.worker)
    machine.world.set_mask(machine.worker, frozenset(other), "user")
    machine.pinner.apply({})
    machine.world.advance(lasting_ns)
    machine.pinner.sweep()
    assert machine.worker.mask == other
    machine.world.set_mask(machine.worker, BIG, "user")
    machine.pinner.sweep()
    assert (machine.worker.mask != BIG) == released


class TestUnderAScriptOrSubreaper:
    @pytest.fixture
    def parent(self, machine):
        """The worker's, with which it shares a session and a process group."""
        parent = machine.world.spawn(SHELL, "parent")
        machine.worker = machine.world.clone(parent, thread=False)
        machine.world.advance(10**9)
        return parent

    @pytest.mark.parametrize("how", ["own group", "reaps", "ignores SIGCHLD", "tini"])
    def test_an_orphan_is_released(self, machine, parent, how):
        world, process = machine.world, machine.worker.process
        parent.process.subreaper, process.ignores_children = True, how == "ignores SIGCHLD"
        process.group = process.pid if how == "own group" else process.group
        machine.pin(machine.worker)
        middle = world.clone(machine.worker, thread=False)
        orphan = world.clone(middle, thread=False)
        if how == "tini":
            parent.name, orphan.process.session, orphan.process.group = how, orphan.tid, orphan.tid
        world.exit(middle)
        machine.pinner.sweep()
        assert (orphan.process.ppid, machine.narrowed()) == (parent.tid, [machine.worker])

    @pytest.mark.parametrize("worker_ends", [False, True])
    def test_the_scripts_next_taskset_stays(self, machine, parent, worker_ends):
        machine.pin(machine.worker)
        if worker_ends:
            machine.world.exit(machine.world.clone(machine.worker, thread=False))
            machine.world.exit(machine.worker)
        command = machine.world.clone(parent, thread=False)
        machine.world.set_mask(command, BIG, "user")
        machine.pinner.close()
        assert machine.narrowed() == [command]

    def test_a_subreaper_that_is_no_ancestor_has_adopted_no_heir(self, machine, parent):
        stranger = machine.world.spawn(SHELL, "tini")
        machine.world.advance(10**9)
        machine.pin(machine.worker)
        job = machine.world.clone(stranger, thread=False)
        job.process.session = job.tid
        machine.world.set_mask(job, BIG, "user")
        machine.pinner.close()
        assert (job.process.ppid, machine.narrowed()) == (stranger.tid, [job])


def test_a_mask_that_a_cpuset_hides_is_followed_through_exec(machine):
    world, worker = machine.world, machine.worker
    worker.process.cgroup = "/a"
    machine.pin(worker)
    world.set_cpuset("/a", LITTLE)
    unseen = world.clone(worker, thread=True)

    def exec_once_released():
        if not worker.setter:
            machine.kernel.on_call = lambda: None
            world.exec(unseen, "other")

    machine.kernel.on_call = exec_once_released
    machine.pinner.close()
    assert unseen.tid == worker.tid
    assert not machine.narrowed()


def test_a_release_that_races_hotplug_on_an_old_kernel_is_completed(machine):
    world, worker = machine.world, machine.worker
    machine.kernel.clips_masks = world.clips_masks = True
    machine.pin(worker, LITTLE)
    world.set_online(PRESENT - {2})
    machine.once_on(PRESENT - {2}, lambda: world.set_online(PRESENT - {3}))
    machine.pinner.apply({})
    world.set_online(PRESENT)
    machine.pinner.sweep()
    assert worker.mask == PRESENT


def test_an_heir_that_is_visiting_cpus_when_a_new_daemon_starts_is_released(machine):
    world, kernel = machine.world, machine.kernel
    machine.pin(machine.worker)
    heir = world.clone(machine.worker, thread=False)
    world.set_mask(heir, frozenset({0}), "user")
    world.advance(10**9)
    successor = resume(kernel, kernel)
    world.set_mask(heir, BIG, "hmpd")
    successor.sweep()
    assert not machine.narrowed()
