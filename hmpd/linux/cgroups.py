"""What a thread's cgroups allow it, under version 1, version 2 or a mixture."""

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple

from hmpd.linux.procfs import cpu_list, read_file
from hmpd.model import CpuSet

DEFAULT_WEIGHT = 100
_MIN_WEIGHT, _MAX_WEIGHT = 1, 10_000
_DEFAULT_SHARES = 1024
_UNIFIED = ""  # version 2 names no controllers in /proc/PID/cgroup


class Cgroup(NamedTuple):
    """A thread's place in each hierarchy that matters. Under version 2 they are all one."""

    name: str  # the one that users know it by
    cpuset: str
    cpu: str


class Share(NamedTuple):
    """A cgroup's claim on the CPUs, with its ancestors taken into account."""

    weight: float  # the product of the weights on the way down, scaled so that 100 is normal
    throttles: int | None  # how often a quota has stopped it, if it has one


@lru_cache(maxsize=1024)
def parse_cgroup(text: bytes) -> Cgroup:
    paths = {}
    for line in os.fsdecode(text).split("\n"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if path:
            paths.update(dict.fromkeys(controllers.split(","), path))
    names = (paths.get(key, "/") for key in (_UNIFIED, "name=systemd", "cpu", "cpuset"))
    unified = paths.get(_UNIFIED, "/")
    name = next((name for name in names if name != "/"), "/")
    return Cgroup(name, paths.get("cpuset", unified), paths.get("cpu", unified))


class _Mount(NamedTuple):
    root: str  # the cgroup at its top, which in a container is the container's own
    folder: str
    unified: bool


class CgroupTree:
    def __init__(self, mountinfo: str) -> None:
        self._mounts: dict[str, _Mount] = {}
        for line in mountinfo.split("\n"):
            mount, _, source = line.partition(" - ")
            if source.startswith(("cgroup ", "cgroup2 ")):
                _id, _parent, _device, root, folder, *_ = mount.split(" ")
                unified = source.startswith("cgroup2")
                for key in [_UNIFIED] if unified else source.split(" ")[-1].split(","):
                    self._mounts.setdefault(key, _Mount(root, folder, unified))
        self._lineage = lru_cache(maxsize=1024)(lambda *key: tuple(self._folders(*key)))

    def cpuset(self, cgroup: Cgroup) -> CpuSet | None:
        """The CPUs of the nearest cpuset, if there is one."""
        for folder, unified in self._lineage("cpuset", cgroup.cpuset):
            name = "cpuset.cpus.effective" if unified else "cpuset.effective_cpus"
            if cpus := _read(folder, name):
                return cpu_list(cpus)
        return None

    def share(self, cgroup: Cgroup) -> Share:
        weight, throttles = float(DEFAULT_WEIGHT), []
        for folder, unified in self._lineage("cpu", cgroup.cpu):
            if unified:
                weight *= int(_read(folder, "cpu.weight") or DEFAULT_WEIGHT) / DEFAULT_WEIGHT
            else:
                weight *= int(_read(folder, "cpu.shares") or _DEFAULT_SHARES) / _DEFAULT_SHARES
            if _read(folder, "cpu.max" if unified else "cpu.cfs_quota_us")[:1].isdigit():
                stat = dict(line.split() for line in _read(folder, "cpu.stat").splitlines())
                throttles.append(int(stat.get("nr_throttled", 0)))
        weight = min(max(weight, _MIN_WEIGHT), _MAX_WEIGHT)
        return Share(weight, sum(throttles) if throttles else None)

    def _folders(self, controller: str, path: str) -> Iterator[tuple[str, bool]]:
        """A cgroup's folder and then its ancestors', as far as they can be seen from here."""
        mount = self._mounts.get(controller) or self._mounts.get(_UNIFIED)
        cgroup = PurePosixPath(path)
        if mount and cgroup.is_relative_to(mount.root) and ".." not in cgroup.parts:
            below = cgroup.relative_to(mount.root)
            for part in (below, *below.parents):
                yield str(mount.folder / part), mount.unified


def _read(folder: str, name: str) -> str:
    """Empty where the controller is off, or the cgroup is private or has just been removed."""
    try:
        return read_file(f"{folder}/{name}").decode().strip()
    except OSError:
        return ""
