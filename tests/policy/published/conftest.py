from tests.support.service import sandbox  # noqa: F401
