import pytest

from tests.daemon.conftest import on_postgres  # noqa: F401
from tests.support.postgres import postgres, postgres_url  # noqa: F401
from tests.support.project import project  # noqa: F401
from tests.support.workspaces import make_environment


@pytest.fixture(scope="package")
def pythons(tmp_path_factory):
    """By the release of the package `money` that each has."""
    return {
        money: make_environment(tmp_path_factory.mktemp("environment"), money)
        for money in ("1.0", "2.0")
    }
