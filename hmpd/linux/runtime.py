"""The runtime folder, and the lock that keeps it to one daemon."""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hmpd.errors import HmpdError, InputError

_FOLDER_MODE = 0o755  # anyone may report progress and ask for the status


class LockedError(HmpdError):
    """Another daemon has the folder."""


@contextmanager
def lock(runtime_dir: Path) -> Iterator[None]:
    """Make the folder if need be, and be its only daemon."""
    try:
        if not runtime_dir.is_dir():
            runtime_dir.mkdir(parents=True, exist_ok=True)
            runtime_dir.chmod(_FOLDER_MODE)
    except (FileExistsError, NotADirectoryError):
        raise InputError(f"{runtime_dir}: not a folder") from None
    except OSError as error:
        raise _unusable(runtime_dir, error) from None
    for owner in (runtime_dir.lstat().st_uid, runtime_dir.stat().st_uid):
        if not trusts(owner, runtime_dir):
            raise HmpdError(f"{runtime_dir} belongs to user {owner}; choose another --runtime-dir")
    with exclusive(runtime_dir):
        yield


@contextmanager
def exclusive(runtime_dir: Path) -> Iterator[None]:
    """Hold the folder's lock, which the kernel drops however the holder ends."""
    flags = os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(runtime_dir / "lock", flags, 0o600)  # a reader could hold it too
    except OSError as error:
        raise _unusable(runtime_dir, error) from None
    try:
        if os.geteuid() == 0 and os.fstat(descriptor).st_nlink == 1:
            os.fchown(descriptor, runtime_dir.stat().st_uid, -1)  # or root locks the service out
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockedError(f"another hmpd is already running in {runtime_dir}") from None
        yield
    finally:
        os.close(descriptor)


def trusts(owner: int, runtime_dir: Path) -> bool:
    """Whether this is root, our own user, or one to whom root gave the folder, as systemd does."""
    if owner in (0, os.geteuid()):
        return True
    parent = runtime_dir.absolute().parent.stat()
    only_root_could = parent.st_uid == 0 and not parent.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return only_root_could and runtime_dir.lstat().st_uid == owner


def _unusable(runtime_dir: Path, error: OSError) -> HmpdError:
    problem = f"cannot use {runtime_dir} as the runtime folder: {error.strerror}"
    if isinstance(error, PermissionError):
        problem += "; name one of your own, or run as root or as the service, with CAP_SYS_NICE"
    return HmpdError(problem)
