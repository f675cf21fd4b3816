import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def shared():
    """The folder of third-party data that may lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs third-party data in ../shared, which is absent")
    return folder


@pytest.fixture
def hmpd():
    """Run the command as a user would, and return the finished process."""

    def run(*words, **options):
        command = [sys.executable, "-m", "hmpd", *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run
