from tests.support.service import site  # noqa: F401
