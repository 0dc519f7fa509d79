import pytest

from tests.cli.driver import Shell


@pytest.fixture
def cli(tmp_path):
    return Shell(tmp_path)
