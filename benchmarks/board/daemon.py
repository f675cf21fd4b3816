"""Inside the guest: hmpd from the checkout, as root, managing the whole machine."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.board.programs import LOG, RunFailed

OPTIONS = ("--config", "hmpd.toml", "--state-dir", "state")
# The board is several times slower than a real one, and the daemon's budget is raised to match.
CONFIG = "[daemon]\ncpu_budget = 0.05\n"

cpu_shares: list[float] = []  # of one CPU, for each time that the daemon ran


def install(project: Path) -> None:
    launcher = Path("/usr/bin/hmpd")
    launcher.write_text(
        f"#!/usr/bin/python3\nimport sys\nsys.path[:0] = '{project}', '{project}/sim'\n"
        "from hmpd.cli.main import main\nsys.exit(main())\n"
    )
    launcher.chmod(0o755)
    Path("hmpd.toml").write_text(CONFIG)


@contextmanager
def running(config: str = "") -> Iterator[None]:
    """The daemon, with no saved model."""
    Path("hmpd.toml").write_text(CONFIG + config)
    shutil.rmtree("state", ignore_errors=True)
    record = ("--record", f"recording-{len(cpu_shares) + 1}.jsonl")
    with LOG.open("a") as log:
        daemon = subprocess.Popen(["hmpd", "run", *OPTIONS, *record], stderr=log)
    try:
        while not Path("/run/hmpd/status").exists() and daemon.poll() is None:
            time.sleep(0.1)
        time.sleep(1)
        before, began = _cpu_ns(daemon.pid), time.monotonic_ns()
        yield
        if daemon.poll() is not None:
            raise RunFailed(f"hmpd ended early: {LOG.read_text()[-300:]}")
        cpu_shares.append((_cpu_ns(daemon.pid) - before) / (time.monotonic_ns() - began))
    finally:
        daemon.terminate()
        daemon.wait()


def _cpu_ns(pid: int) -> int:
    schedstats = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in schedstats)
