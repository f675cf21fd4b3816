import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def checkout():
    return CHECKOUT


@pytest.fixture(scope="session")
def tool():
    """Run a program, or skip the test where it is not installed."""

    def run(name, *words, **options):
        if not shutil.which(name):
            pytest.skip(f"needs {name}, which is not installed")
        command = [name, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture(scope="session")
def make(tool):
    """Run a target, building with the tests' own environment to save making another."""

    def run(target, **variables):
        variables = {"BUILD_PYTHON": sys.executable, **variables}
        outer = ("MAKEFLAGS", "DESTDIR", "PREFIX", "SYSCONFDIR")
        env = {name: value for name, value in os.environ.items() if name not in outer}
        words = [f"{name}={value}" for name, value in variables.items()]
        return tool("make", target, *words, cwd=CHECKOUT, env=env)

    return run
