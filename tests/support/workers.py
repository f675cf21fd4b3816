"""The demo's workers, for tests that judge real processes."""

import sys

from tests.support.scripted_process import LITTLE


def worker(kind, *options):
    little = ["--little", str(min(LITTLE))]
    return [sys.executable, "-m", "hmpd.measure.worker", kind, *little, *map(str, options)]


def python(code):
    """A quick command line that runs some Python, with `os`, `sys` and `time` at hand."""
    return [sys.executable, "-IS", "-c", f"import os, sys, time\n{code}"]
