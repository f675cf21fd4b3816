import os
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hmpd.linux import procfs
from hmpd.linux.procfs import TICK_NS

names = st.binary(max_size=15) | st.text(" ()\n\tR1:", max_size=15).map(str.encode)
counts = st.integers(0, 2**64 - 1)


@given(names, st.lists(counts, min_size=53, max_size=60), st.integers(-20, 19))
def test_stat_is_read_whatever_the_name_and_however_many_fields_follow(name, field, nice):
    field[19] = nice
    line = b"7 (%b) S %b\n" % (name, " ".join(map(str, field[4:])).encode())
    stat = procfs.parse_stat(line)
    assert (os.fsencode(stat.name), stat.state, stat.nice) == (name, "S", nice)
    assert (stat.ppid, stat.session, stat.threads) == (field[4], field[6], field[20])
    assert (stat.start_ns, stat.cpu, stat.policy) == (field[22] * TICK_NS, field[39], field[41])
    assert (stat.kernel_thread, stat.ran_guest) == (bool(field[9] >> 21 & 1), field[43] > 0)


@given(names | st.just(b"Uid:\t0\t0\t0\t0"), st.lists(st.integers(1, 2**22), min_size=1))
def test_a_name_cannot_forge_a_status(name, pids):
    escaped = name.replace(b"\\", b"\\\\").replace(b"\n", b"\\n")  # all that the kernel escapes
    nested = "\t".join(map(str, pids))
    rest = f"Tgid:\t{pids[0]}\nUid:\t1000\t33\t0\t0\nNStgid:\t{nested}\nCapEff:\t0f\n"
    status = procfs.parse_status(b"Name:\t%b\n%b" % (escaped, rest.encode()))
    assert status == (pids[0], 1000, 33, 15, pids[-1] if pids[1:] else None)


@given(st.dictionaries(st.integers(0, 8191), st.lists(counts, min_size=10, max_size=10)), counts)
def test_totals_leave_out_idle_time_and_allow_gaps_among_cpus(cpus, forks):
    lines = [f"cpu{cpu} {' '.join(map(str, ticks))}" for cpu, ticks in cpus.items()]
    text = "\n".join(["cpu  1 2 3 4 5 6 7 8 9 10", *lines, "intr 1 2", f"processes {forks}"])
    busy = {cpu: (sum(t[:3]) + t[5] + t[6]) * TICK_NS for cpu, t in cpus.items()}
    assert procfs.parse_totals(text.encode()) == (busy, forks)


@given(counts, counts)
def test_schedstat(run, wait):
    assert procfs.parse_schedstat(b"%d %d 9\n" % (run, wait)) == (run, wait, 9)


def test_this_kernels_own_lines_are_read():
    stat = procfs.parse_stat(Path("/proc/self/stat").read_bytes())
    status = procfs.parse_status(Path("/proc/self/status").read_bytes())
    assert (stat.ppid, stat.session, stat.nice) == (os.getppid(), os.getsid(0), os.nice(0))
    assert (status.pid, status.uid) == (os.getpid(), os.getuid())
