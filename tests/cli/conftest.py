import pytest

from tests.cli.driver import Shell
from tests.support.postgres import postgres, postgres_url  # noqa: F401


@pytest.fixture
def cli(tmp_path):
    return Shell(tmp_path)
