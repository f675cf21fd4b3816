"""The things that go wrong, or merely happen, while hmpd runs."""

import os
from dataclasses import replace

from hmpd.linux.procfs import TICK_NS
from tests.faults.world import CGROUPS, CLAIMANT, CLASSES, POSSIBLE, PRESENT, SHELL

MAX_TASKS = 18
RESHAPE_CALLS = 12  # cpusets and hotplug do not change twice within one reading of a mask
USER_MASKS = (*CLASSES, POSSIBLE, *map(frozenset, ({1, 2}, {0, 5}, {3, 6}, {4})))
CPUSETS = tuple(map(frozenset, (range(6), range(4), range(1, 5), {0, 1}, {0, 4})))


class Faults:
    def __init__(self, kernel, random):
        self.kernel, self.world, self.random = kernel, kernel.world, random
        self.rates = rates = {
            self.fork: 6,
            self.slow_fork: 2,
            self.start_thread: 4,
            self.daemonize: 2,
            self.exit: 4,
            self.reuse_id: 3,
            self.nap_or_wake: 3,
            self.user_sets_mask: 3,
            self.user_starts_bystander: 2,
            self.turn_real_time: 1,
            self.change_cpuset: 3,
            self.hotplug: 2,
            self.refuse_moves: 1,
            self.change_user: 1,
            self.break_counters: 2,
            self.suspend: 1,
            self.fill_disk: 1,
            self.doom_daemon: 2,
        }
        # Each seed leaves some kinds out, so that the rest meet each other more often.
        self._deck = [
            f for f, rate in rates.items() if self.random.random() < 0.7 for _ in range(rate)
        ]
        self.happened = set()

    def strike(self):
        victims = [t for t in self.world.tasks.values() if t.tid > CLAIMANT and not t.kernel_thread]
        if victims and self._deck:
            carriers = [task for task in victims if task.setter == "hmpd"]
            victim = self.random.choice(self.random.choice((victims, carriers or victims)))
            fault = self.random.choice(self._deck)
            self.happened.add(fault.__name__)
            fault(victim)

    def fork(self, task, thread=False):
        if len(self.world.tasks) < MAX_TASKS:
            child = self.world.clone(task, thread)
            child.busy = self.random.random() < 0.3 and bool(self.world.visible(child))
            return child
        return None

    def slow_fork(self, task):
        due_ns = self.world.now_ns + self.random.randrange(50_000_000)
        if len(self.world.tasks) < MAX_TASKS:
            self.world.forking.setdefault(task, (due_ns, replace(task, busy=False)))

    def start_thread(self, task):
        self.fork(task, thread=True)

    def daemonize(self, task):
        if middle := self.fork(task):
            middle.process.session = middle.tid
            self.fork(middle)
            self.world.exit(middle)

    def exit(self, task):
        # A limit that docs/safety.md states: one born as its parent is released must be seen.
        dying = task.process.threads.values() if task.tid == task.process.pid else [task]
        if not any(t.late and t.setter == "hmpd" for t in dying):
            self.world.exit(task)

    def reuse_id(self, task):
        if task.start_ns < self.world.now_ns - 2 * TICK_NS:
            self.exit(task)
        if task.tid not in self.world.tasks:
            stranger = self.world.clone(self.world.tasks[SHELL], thread=False, tid=task.tid)
            stranger.busy = True
            if self.random.random() < 0.5:
                self._set_mask(stranger, self.random.choice(USER_MASKS))

    def nap_or_wake(self, task):
        task.busy = not task.busy and bool(self.world.visible(task))

    def user_sets_mask(self, task):
        before, held = self.world.visible(task), task.pinned and not task.process.denied
        self._set_mask(task, self.random.choice(USER_MASKS))
        clear = not self.world.in_step and self.world.reshaped_at < self.world.step_began_at
        task.hands_off = held and clear and before != self.world.visible(task)

    def user_starts_bystander(self, _):
        """`taskset -c 4-5 sleep`, from a shell that has nothing to do with hmpd."""
        if child := self.fork(self.world.tasks[SHELL]):
            self._set_mask(child, self.random.choice(CLASSES))

    def turn_real_time(self, task):
        task.policy = self.random.choice((os.SCHED_FIFO, os.SCHED_OTHER))
        task.changed_at = self.world.calls

    def change_cpuset(self, _):
        if self._may_reshape():
            self.world.set_cpuset(self.random.choice(CGROUPS[1:]), self.random.choice(CPUSETS))

    def hotplug(self, _):
        if self._may_reshape():
            offline = self.random.choice(((), (), {5}, {4, 5}, {2, 3, 4, 5}, {3, 6}))
            self.world.set_online(PRESENT.difference(offline))

    def refuse_moves(self, _):
        self.kernel.refusals = 2

    def change_user(self, task):
        task.process.denied = True

    def break_counters(self, _):
        self.kernel.counter_fault = self.random.choice(("vanish", "stall", "wrap", None))

    def suspend(self, _):
        if not self.world.in_step and not self.world.forking:
            self.world.now_ns += 3600 * 10**9
            self.world.suspended_ns += 3600 * 10**9

    def fill_disk(self, _):
        self.kernel.disk_full = not self.kernel.disk_full

    def doom_daemon(self, _):
        self.kernel.writes_left = self.random.randrange(8)

    def _set_mask(self, task, cpus):
        if cpus & self.world.free(task) and task not in self.world.forking:
            self.world.set_mask(task, cpus, "user")
            task.changed_at = self.world.calls

    def _may_reshape(self):
        if allowed := self.world.calls - self.world.reshaped_at > RESHAPE_CALLS:
            for task in self.world.tasks.values():
                task.hands_off = False  # the two together look like the kernel's doing
        return allowed
