"""Packs a checkout, and boots the timed guest to play a case with it."""

import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.board.cases import PACKAGES
from benchmarks.board.methods import Speeds

HERE = Path(__file__).resolve().parent
BOOT = HERE.parents[1] / "tests/guest/vm/boot"
TIMEOUT_S = 7200
PLAY = "mkdir /run/work; cd /run/work; tar -xf /share/work.tar; python3 -m benchmarks.board.play $0"


class Run(NamedTuple):
    speeds: Speeds | None = None
    cpu: float | None = None  # the daemon's share of one CPU
    error: str = ""


def pack(project: Path, folder: Path) -> Path:
    """The code with its bytecode, which the slow guest would take minutes to compile."""
    work, stale = folder / "work", shutil.ignore_patterns("__pycache__")
    for name in "hmpd", "sim":
        shutil.copytree(project / name, work / "project" / name, ignore=stale)
    shutil.copy(project / "hmpd.toml", work / "project")
    shutil.copytree(HERE, work / "benchmarks/board", ignore=stale)
    # The guest is made of the host's own release of Debian, so this is its Python too.
    compiler = ["/usr/bin/python3", "-m", "compileall", "--invalidation-mode=unchecked-hash"]
    subprocess.run([*compiler, "-q", work], check=True)
    return Path(shutil.make_archive(str(work), "tar", work))


def play(name: str, cores: str, kernel: str, archive: Path, keep: Path | None) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        share = Path(folder)
        shutil.copy(archive, share / "work.tar")
        machine = ["--timed", "--cores", cores, "--kernel", kernel, "--with", PACKAGES]
        job = ["--timeout", str(TIMEOUT_S), "--share", share, "--", "sh", "-ec", PLAY, name]
        if status := subprocess.call([BOOT, *machine, *job]):
            return Run(error=f"the guest ended with status {status}")
        if keep:
            shutil.copytree(share, keep, ignore=shutil.ignore_patterns("*.tar"), dirs_exist_ok=True)
        result = json.loads((share / "result.json").read_text())
    if "error" in result:
        return Run(error=result["error"])
    return Run(Speeds(*result["speeds"]), result["cpu"])
