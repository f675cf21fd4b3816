"""Where hmpd keeps things when it is not told. Every client imports this, so it stays light."""

import os
from pathlib import Path

SERVICE_RUNTIME_DIR = Path("/run/hmpd")
SERVICE_STATE_DIR = Path("/var/lib/hmpd")
_PRIVATE_PREFIX = "hmpd-exec-"


def default_runtime_dir() -> Path:
    """For the ledger, lock and sockets: the service's folder, or else this user's own."""
    if _may_serve(SERVICE_RUNTIME_DIR):
        return SERVICE_RUNTIME_DIR
    if (session := os.environ.get("XDG_RUNTIME_DIR")) and _is_ours(Path(session)):
        return Path(session, "hmpd")
    return Path(f"/tmp/hmpd-{os.geteuid()}")


def default_state_dir() -> Path:
    """For models: the service's folder, or else this user's own."""
    if _may_serve(SERVICE_STATE_DIR):
        return SERVICE_STATE_DIR
    return Path(os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser(), "hmpd")


def make_private_runtime_dir() -> Path:
    """A new folder for one command's daemon, in a place where `hmpd restore` will look."""
    from tempfile import mkdtemp  # slow to import

    return Path(mkdtemp(prefix=_PRIVATE_PREFIX, dir=_private_parent()))


def private_runtime_dirs() -> list[Path]:
    """This user's private folders, whether their daemons are alive or were killed."""
    folders = _private_parent().glob(f"{_PRIVATE_PREFIX}*")
    return sorted(folder for folder in folders if _is_ours(folder))


def _private_parent() -> Path:
    """Not TMPDIR, which may be too long for a socket's address."""
    session = Path(os.environ.get("XDG_RUNTIME_DIR") or "/tmp")
    return session if _is_ours(session) else Path("/tmp")


def _is_ours(path: Path) -> bool:
    try:
        return path.lstat().st_uid == os.geteuid()
    except OSError:
        return False


def _may_serve(folder: Path) -> bool:
    """Whether this is root, or the user that the service runs as."""
    return os.geteuid() == 0 or _is_ours(folder.resolve())
