"""The backend on real processes, which the tests start themselves."""

import json
import logging
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest

from hmpd.core.loop import Loop
from hmpd.errors import InputError
from hmpd.linux.backend import LinuxBackend
from hmpd.linux.claims import claim
from hmpd.model import Reason
from hmpd.ports import Policy
from tests.support.scripted_process import (
    ALL,
    BIG,
    LITTLE,
    NOBODY,
    mask,
    needs_root,
    needs_two_cpus,
    real_cgroup,
    seen,
    two_classes,
    until,
)

pytestmark = [pytest.mark.real, needs_two_cpus]


@pytest.fixture
def watch(tmp_path, start):
    """Make backends, which are closed before their processes end."""
    with ExitStack() as stack:

        def make(*pids, progress=None, **daemon):
            backend = LinuxBackend(two_classes(**daemon), tmp_path, pids, progress)
            stack.callback(backend.close)
            return backend

        yield make


@pytest.fixture
def pinned(start, watch):
    """A busy process that is held on the big CPU."""
    program = start()
    backend = watch(program.pid)
    seen(backend, program.pid)
    backend.apply({program.pid: BIG})
    assert mask(program.pid) == BIG
    return program, backend


class AllOnBig(Policy):
    def decide(self, snapshot):
        return dict.fromkeys(snapshot.weights, BIG)


def stepper(backend):
    loop = Loop(AllOnBig(backend.machine, two_classes()))

    def step():
        decision = loop.step(backend.sample())
        backend.apply(decision.masks)
        return decision

    return step


def test_a_sample_describes_a_busy_thread(start, watch):
    program = start("nice", "-n", "3")
    worker = program.number("thread(lambda: (rename(b'worker'), os.nice(4), spin()))")
    sleeper = program.number("thread()")
    program.do("rename(b'boss')")
    backend = watch(program.pid, progress=lambda: {worker: 7.0})
    thread = seen(backend, worker, lambda t: t.run_ns and t.nice and t.name == "worker")
    assert (thread.pid, thread.ppid, thread.uid) == (program.pid, os.getpid(), os.getuid())
    assert (thread.program, thread.progress, thread.cpu in ALL) == ("boss", 7.0, True)
    assert thread.nice == min(os.nice(0) + 3, 19), "the leader's, not the worker's own"
    assert thread.allowed is thread.cpuset is thread.exempt is None
    sample = backend.sample()
    assert sleeper not in [t.tid for t in sample.threads]
    assert set(sample.busy_ns) == ALL and not sample.gap


def test_threads_that_share_a_cpu_are_seen_to_wait(start, watch):
    programs = [start("taskset", "-c", *BIG) for _ in range(2)]
    assert seen(watch(programs[0].pid), programs[0].pid, lambda t: t.wait_ns).allowed == BIG


@pytest.mark.parametrize("name", [b"a) R 1 (b", b"two\nlines", b"caf\xc3", b"Uid:\t7\t7\t7\t7"])
def test_a_hostile_name_is_sampled_like_any_other(start, watch, name):
    program = start()
    program.do(f"rename({name!r})")
    thread = seen(watch(program.pid), program.pid)
    assert (os.fsencode(thread.name), thread.ppid, thread.uid) == (name, os.getpid(), os.getuid())


def test_a_napping_thread_stays_in_view_until_it_ends(start, watch):
    program = start()
    backend = watch(program.pid)
    seen(backend, program.pid, lambda t: t.run_ns + t.wait_ns > 5_000_000)
    program.nap()
    seen(backend, program.pid, lambda t: t.run_ns == t.wait_ns == 0)
    assert backend.scope_alive
    os.kill(program.pid, signal.SIGKILL)
    until(lambda: program.pid in backend.sample().ended)
    assert not backend.scope_alive, "a zombie is not alive"


def test_descendants_are_followed_and_their_parent_is_a_launcher(start, watch):
    program, outsider = start(), start()
    backend = watch(program.pid)
    assert not seen(backend, program.pid).launcher
    child = program.number(f"child(lambda: (os.sched_setaffinity(0, [{min(ALL)}]), spin()))")
    assert seen(backend, child, lambda t: t.allowed).allowed == LITTLE
    assert seen(backend, program.pid).launcher
    os.kill(program.pid, signal.SIGKILL)
    program.process.wait()
    seen(backend, child, lambda t: t.ppid != program.pid)
    assert backend.covers(child) and backend.scope_alive and not backend.covers(outsider.pid)


def test_the_whole_machine_is_watched_but_never_hmpd_itself(start, watch):
    program = start()
    backend = watch(dry_run=True)
    seen(backend, program.pid)
    assert os.getpid() not in [thread.pid for thread in backend.sample().threads]


def test_a_pid_that_is_not_a_process_is_bad_input(start, watch):
    with pytest.raises(InputError, match="--pid 4194304: no such process"):
        watch(1 << 22)
    program = start()
    with pytest.raises(InputError, match=f"its process is {program.pid}"):
        watch(program.number("thread()"))


def test_a_held_thread_moves_between_classes_and_is_let_go(pinned, tmp_path):
    program, backend = pinned
    for cpus in (LITTLE, BIG, None, LITTLE):
        thread = seen(backend, program.pid)
        assert thread.allowed is thread.exempt is None
        backend.apply({program.pid: cpus} if cpus else {})
        assert mask(program.pid) == (cpus or ALL)
    backend.close()
    assert mask(program.pid) == ALL
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("users", [LITTLE, ALL], ids=["narrower", "everything"])
def test_a_users_change_stands_for_good_and_is_told_once(start, watch, users):
    program = start()
    backend = watch(program.pid)
    step = stepper(backend)
    until(lambda: step().masks)
    os.sched_setaffinity(program.pid, users)
    decisions = [step() for _ in range(4)]
    assert [d.reasons[program.pid] for d in decisions] == [Reason.TAKEN_OVER] * 4
    assert sum(len(d.notices) for d in decisions) == 1
    backend.close()
    assert mask(program.pid) == users


@pytest.mark.parametrize("held", [True, False], ids=["held", "free"])
def test_a_change_between_sample_and_pin_is_not_overwritten(start, watch, held):
    program = start()
    backend = watch(program.pid)
    seen(backend, program.pid)
    backend.apply({program.pid: BIG} if held else {})
    os.sched_setaffinity(program.pid, LITTLE)
    backend.apply({program.pid: ALL if held else BIG})
    assert mask(program.pid) == LITTLE


@pytest.mark.parametrize("release", ["sample", "sweep", "close"])
def test_heirs_are_released_and_a_bystander_is_not(pinned, start, release):
    program, backend = pinned
    heirs = [program.number(f"{how}()") for how in ("thread", "child", "orphan")]
    bystander = start("taskset", "-c", *BIG)
    assert [mask(heir) for heir in heirs] == [BIG] * 3
    getattr(backend, release)()
    assert [mask(heir) for heir in heirs] == [ALL] * 3
    assert mask(bystander.pid) == BIG
    assert mask(program.pid) == (ALL if release == "close" else BIG)


def test_a_busy_heirs_mask_is_not_taken_for_the_users(pinned):
    program, backend = pinned
    thread = seen(backend, program.number("child(spin)"))
    assert thread.allowed is thread.exempt is None


def test_an_heir_that_outlives_the_pinned_process_is_released(pinned):
    program, backend = pinned
    heir = program.number("child()")
    os.kill(program.pid, signal.SIGKILL)
    program.process.wait()
    backend.sample()
    assert mask(heir) == ALL


def test_a_child_from_before_the_pin_keeps_the_same_mask(start, watch):
    program = start()
    child = program.number("child()")
    os.sched_setaffinity(child, BIG)
    backend = watch(program.pid)
    for _ in range(3):  # start times are in ticks
        seen(backend, program.pid, lambda t: t.run_ns > 5_000_000)
    backend.apply({program.pid: BIG})
    backend.close()
    assert mask(child) == BIG


def test_a_pinned_thread_that_calls_exec_is_released_under_its_new_id(start, watch):
    program = start()
    program.do("globals().update(go=threading.Event())")
    work = "[0 for _ in iter(go.is_set, True)], os.execvp('sleep', ['sleep', '600'])"
    worker = program.number(f"thread(lambda: ({work}))")
    backend = watch(program.pid)
    seen(backend, worker)
    backend.apply({worker: BIG})
    print("go.set()", file=program.process.stdin, flush=True)
    seen(backend, program.pid, lambda t: t.name == "sleep")
    backend.close()
    assert mask(program.pid) == ALL


def test_a_dry_run_writes_nothing_and_mistakes_nothing(start, watch, tmp_path):
    program = start()
    step = stepper(watch(program.pid, dry_run=True))
    until(lambda: step().masks)
    decision = until(lambda: (d := step()).sample.threads and d)
    assert (decision.masks, decision.reasons) == ({program.pid: BIG}, {})
    assert mask(program.pid) == ALL
    assert not list(tmp_path.iterdir())


def test_the_ledger_names_the_pin(pinned, tmp_path):
    program, backend = pinned
    (pin,) = json.loads((tmp_path / "ledger.json").read_text())["pins"]
    assert (pin["tid"], pin["new"], pin["until_ns"]) == (program.pid, str(*BIG), None)
    assert pin["start_ns"] == seen(backend, program.pid).start_ns


def test_without_a_ledger_nothing_is_pinned(pinned, tmp_path, caplog):
    program, backend = pinned
    (tmp_path / "ledger.new").mkdir()
    for _ in range(2):
        backend.apply({program.pid: LITTLE})
        assert mask(program.pid) == ALL
        assert seen(backend, program.pid).exempt is Reason.NO_LEDGER
    assert caplog.text.count("nothing is pinned") == 1
    (tmp_path / "ledger.new").rmdir()
    backend.apply({})
    assert seen(backend, program.pid).exempt is None


@needs_root
def test_a_real_time_thread_is_left_alone(start, watch):
    program = start()
    backend = watch(program.pid)
    step = stepper(backend)
    until(lambda: step().masks)
    program.nap()
    try:
        os.sched_setscheduler(program.pid, os.SCHED_FIFO, os.sched_param(1))
    except PermissionError:
        pytest.skip("real-time scheduling is not allowed here")
    assert step().reasons == {program.pid: Reason.REAL_TIME}
    assert mask(program.pid) == ALL


def test_a_released_thread_gains_what_its_cpuset_gains(start, watch):
    program = start()
    with real_cgroup("cpuset", program) as write:
        backend = watch(program.pid)
        write("cpuset.cpus", *BIG)
        thread = seen(backend, program.pid)
        assert (thread.cpuset, thread.allowed) == (BIG, None)
        backend.apply({program.pid: BIG})
        backend.close()
        write("cpuset.cpus", ",".join(map(str, ALL)))
        assert mask(program.pid) == ALL


def test_a_changing_cpuset_is_not_taken_for_the_user(start, watch):
    program = start()
    with real_cgroup("cpuset", program) as write:
        step = stepper(watch(program.pid))
        until(lambda: step().masks)
        for cpus in (LITTLE, ALL, BIG, ALL):
            write("cpuset.cpus", ",".join(map(str, cpus)))
            decision = until(lambda: (d := step()).sample.threads and d)
            assert decision.reasons == ({} if cpus == ALL else {program.pid: Reason.CPUSET})
            assert mask(program.pid) == (BIG if cpus == ALL else cpus)


def test_a_cgroups_weight_and_quota_are_seen(start, watch):
    program = start()
    with real_cgroup("cpu", program) as write:
        write("cpu.shares", 2048) or write("cpu.weight", 200)
        write("cpu.cfs_quota_us", 1000) or write("cpu.max", 1000)
        assert seen(watch(program.pid), program.pid, lambda t: t.over_quota).cpu_weight == 200


_CLAIM = "from hmpd.linux.claims import claim; import subprocess, sys\nwith claim(): "
CLAIMANT = (sys.executable, "-c", _CLAIM + "subprocess.run(sys.argv[1:])")


def test_a_claimed_tree_is_another_managers_until_the_claimant_dies(start, watch):
    program = start(*CLAIMANT)
    orphan = program.number("orphan(spin)")
    assert seen(watch(program.pid), program.pid).exempt is Reason.OTHER_MANAGER
    assert seen(watch(orphan), orphan).exempt is Reason.OTHER_MANAGER
    program.process.kill()
    program.process.wait()
    assert seen(watch(program.pid), program.pid).exempt is None


def test_the_innermost_claim_wins(start, watch):
    with claim():
        ours, nested = start(), start(*CLAIMANT)
        backend = watch(os.getpid())
        assert seen(backend, ours.pid).exempt is None
        assert seen(backend, nested.pid).exempt is Reason.OTHER_MANAGER


def test_a_claim_covers_a_child_whose_limits_were_reset(start, watch):
    program = start(*CLAIMANT, "prlimit", "--locks=unlimited:")
    assert seen(watch(program.pid), program.pid).exempt is Reason.OTHER_MANAGER


def as_nobody(action):
    """Run a function in a child without privilege, and return its result as text."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            logging.basicConfig(stream=os.fdopen(os.dup(writer), "w"), force=True)
            os.setuid(NOBODY)
            os.write(writer, repr(action()).encode())
        except Exception as error:
            os.write(writer, repr(error).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as output:
        text = output.read()
    os.waitpid(child, 0)
    return text


@needs_root
def test_a_claim_can_be_read_without_privilege(start, tmp_path):
    program = start(*CLAIMANT)

    def look():
        backend = LinuxBackend(two_classes(dry_run=True), tmp_path, [program.pid])
        return seen(backend, program.pid).exempt

    assert "OTHER_MANAGER" in as_nobody(look)


@needs_root
def test_a_missing_permission_names_the_capability(start, tmp_path):
    program = start()
    said = as_nobody(lambda: LinuxBackend(two_classes(), tmp_path, [program.pid]))
    assert said.startswith("HmpdError") and "CAP_SYS_NICE" in said


@needs_root
def test_a_program_in_a_container_is_managed_like_any_other(start, watch):
    unshare = ("unshare", "--pid", "--fork", "--mount-proc")
    if subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("cannot make a PID namespace here")
    program = start(*unshare)
    assert program.pid == 1
    backend = watch(program.process.pid)
    step = stepper(backend)
    inner = until(lambda: [t.tid for t in step().sample.threads if t.ppid == program.process.pid])
    assert mask(*inner) == BIG
    backend.close()
    assert mask(*inner) == ALL
