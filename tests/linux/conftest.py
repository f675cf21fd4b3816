from contextlib import ExitStack

import pytest

from tests.support.puppet import Puppet


@pytest.fixture
def start():
    """Start real processes, which end with the test, along with all that they started."""
    with ExitStack() as stack:

        def make(*prefix, **options):
            puppet = Puppet(*prefix, **options)
            stack.callback(puppet.end)
            return puppet

        yield make
