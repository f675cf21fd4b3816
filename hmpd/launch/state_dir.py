"""Where a daemon that runs beside one command keeps its model."""

import os
from contextlib import suppress
from pathlib import Path

from hmpd import paths


def private_state_dir(state_dir: Path) -> Path:
    """Root's state directory is the service's, and two daemons would save over each other there.
    So this one learns in a folder inside it, starting from a copy of what the service knows."""
    if state_dir.resolve() != paths.SERVICE_STATE_DIR.resolve():
        return state_dir
    folder = state_dir / "exec"
    with suppress(OSError):  # the store will say what is wrong with the folder
        state_dir.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        for model in state_dir.glob("*.npz"):
            if model.suffixes == [".npz"]:  # not one that was set aside
                with suppress(FileExistsError):
                    # A model is only ever replaced whole, so a link is as good as a copy.
                    os.link(model, folder / model.name, follow_symlinks=False)
    return folder
