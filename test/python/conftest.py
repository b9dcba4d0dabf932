import pytest

from scripts import tools
from scripts.cases import Case


def pytest_sessionstart():
    if not tools.HEDDLE.exists():
        raise pytest.UsageError(f"{tools.HEDDLE} is missing: run ./dev build")


def pytest_make_parametrize_id(val):
    return val.name if isinstance(val, Case) else None
