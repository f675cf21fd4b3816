"""Where hmpd keeps things when it is not told. Every client imports this, so it stays light."""

import os
from pathlib import Path

SERVICE_RUNTIME_DIR = Path("/run/hmpd")
SERVICE_STATE_DIR = Path("/var/lib/hmpd")


def default_runtime_dir() -> Path:
    """For the ledger, lock and sockets: the service's folder, or else this user's own."""
    if _may_serve(SERVICE_RUNTIME_DIR):
        return SERVICE_RUNTIME_DIR
    if session := os.environ.get("XDG_RUNTIME_DIR"):
        return Path(session, "hmpd")
    return Path(f"/tmp/hmpd-{os.geteuid()}")


def default_state_dir() -> Path:
    """For models: the service's folder, or else this user's own."""
    if _may_serve(SERVICE_STATE_DIR):
        return SERVICE_STATE_DIR
    return Path(os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser(), "hmpd")


def _may_serve(folder: Path) -> bool:
    """Whether this is root, or the user that the service runs as."""
    return os.geteuid() == 0 or (folder.is_dir() and folder.stat().st_uid == os.geteuid())
