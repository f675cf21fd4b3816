from contextlib import ExitStack

import pytest

from tests.support.scripted_process import ScriptedProcess


@pytest.fixture
def start():
    """Start real processes, which end with the test, along with all that they started."""
    with ExitStack() as stack:

        def make(*prefix, **options):
            program = ScriptedProcess(*prefix, **options)
            stack.callback(program.end)
            return program

        yield make
